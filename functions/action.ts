// Keeps each action's entry: src/keycloak/action/pass.ts.
import { register } from './app.ts';

register('SharedServiceAction');
