// Resolves a cluster's data-plane identities: src/identity/fetch-data-plane.ts.
import { register } from './app.ts';

register('FetchDataPlaneOperatorsManagedIdentitiesInfo');
