// Resolves a cluster's control-plane and service identities: src/identity/fetch-msi.ts.
import { register } from './app.ts';

register('FetchMSIIdentitiesInfo');
