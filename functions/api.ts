import { registerHttp } from '../src/adapters/http.ts';
import { backendOf, type Backend } from '../src/api/backend.ts';
import { api } from '../src/api/http/app.ts';
import { FUNCTIONS } from '../src/api/http/routes.ts';
import { app } from './app.ts';

let backend: Backend | undefined;
for (const name of FUNCTIONS)
  registerHttp(
    name,
    api(name, () => (backend ??= backendOf(app))),
  );
