// Finds a person's assignments, for the commands that show or delete them.
import { assignmentStatusOf, isOver } from '../../contract/assignments.ts';
import { ASSIGNMENTS } from '../../contract/kinds.ts';
import { findAll, type Clause, type Document, type Stores } from '../../runtime/store.ts';

/** Those that have not ended, by the name that they were made for or by the one that the account has now. */
export async function assignmentsFor(
  { services }: Stores,
  partition: string,
  username: string,
  ...also: Clause<'services'>[]
): Promise<Document[]> {
  const names = (['spec.username', 'status.account.username'] as const).map((path): Clause<'services'>[] => [
    [path, 'equalsIgnoringCase', username],
  ]);
  const where: Clause<'services'>[] = [[null, 'anyOf', names], ['kind', '=', ASSIGNMENTS.kind], ...also];
  return (await findAll(services, { partition, where })).filter((each) => !isOver(assignmentStatusOf(each)));
}
