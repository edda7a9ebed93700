// Keeps each entry's account, and audits the realms: src/keycloak/user/pass.ts and realm/pass.ts.
import { register } from './app.ts';

register('Keycloak');
