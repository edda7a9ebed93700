// Makes many people from one whom the real passes have made, since 40,000 documents would take them most of an hour.
import { userDigest } from '../src/keycloak/names.ts';
import { DATABASE } from '../src/local/cosmos/account.ts';
import { digest } from '../src/runtime/digest.ts';
import { specHash } from '../src/runtime/resources.ts';

/** Straight into the stand-in, with no request. */
function containerOf({ cloud }, name) {
  const container = cloud.cosmos.container(`dbs/${DATABASE}/colls/${name}`);
  return {
    having: (text) =>
      [...container.rows.values()]
        .map((row) => row.document)
        .filter((each) => JSON.stringify(each).includes(text)),
    put: (document) => container.put(JSON.stringify([document.partitionKey]), document).document,
  };
}

function replacing(swaps: Map<string, string>) {
  const pattern = new RegExp([...swaps.keys()].join('|'), 'g');
  return (value) => JSON.parse(JSON.stringify(value).replace(pattern, (found) => swaps.get(found)!));
}

/**
 * Gives a function that stores, for another account, all that Cosmos has of the model: documents, records, schedules
 * and history. Each name, id and digest is replaced by that account's own.
 */
export function copierOf(rig, realm, model: { username: string; id: string }) {
  const [services, state] = ['services', 'state'].map((name) => containerOf(rig, name));
  const documents = services.having(model.username);
  const records = state.having(model.username).filter(({ key }) => !key || key.includes(model.username));
  const { holdings } = records.find(({ type }) => type === 'user');
  const ofAccount = ({ username, id }) => [
    username,
    id,
    digest(username),
    userDigest({ keycloak: 'sso', realm, username }),
  ];

  return (account) => {
    const own = ofAccount(account);
    const swaps = new Map<string, string>(ofAccount(model).map((text, index) => [text, own[index]]));
    const renamed = replacing(new Map(swaps));
    for (const holding of Object.values(holdings)) swaps.set(digest(holding), digest(renamed(holding)));
    for (const document of documents) {
      const copy = renamed(document);
      swaps.set(digest(document.id), digest(copy.id)).set(specHash(document), specHash(copy));
    }
    for (const [index, copy] of replacing(swaps)(documents).entries())
      swaps.set(documents[index]._rid, services.put(copy)._rid);
    for (const copy of replacing(swaps)(records)) state.put(copy);
  };
}
