// Copies the resolved ids into the cluster: src/identity/cluster-sync.ts.
import { register } from './app.ts';

register('ClusterIdentitySync');
