// The bundle, on the settings that the template gives it. Only their addresses are changed, to the local cloud's.
import { expect, onTestFinished, test } from 'vitest';
import { startHost } from '../../src/local/host/start.ts';
import { documents, SOON, UUID } from '../packaging/documents.ts';
import { useCloud } from '../support/cloud.ts';
import { startIngestion } from '../telemetry/ingestion.ts';
import { deployed, describeWithBicep } from './template.ts';

function localised(settings, cloud, ingestion) {
  const { CONFIG_VAULT_URL, USER_VAULT_URL, ARM_ENDPOINT, AZURE_AUTHORITY_HOST } = cloud.settings;
  const origins = Object.entries({
    '.cosmos.test:443': cloud.cosmosUrl,
    '-config.vault.test': CONFIG_VAULT_URL,
    '-users.vault.test': USER_VAULT_URL,
    'arm.test': ARM_ENDPOINT,
    'login.test': AZURE_AUTHORITY_HOST,
    'insights.test': ingestion.connectionString.split('=').at(-1),
  });
  const local = (origin) => origins.find(([ending]) => origin.endsWith(ending))?.[1] ?? origin;
  const { IDENTITY_ENDPOINT, IDENTITY_HEADER, NODE_EXTRA_CA_CERTS, KEY_VAULT_VERIFY_CHALLENGE } =
    cloud.settings;
  return {
    ...JSON.parse(JSON.stringify(settings).replace(/https:\/\/[^/"]+/g, local)),
    // Azure sets the first two itself. Loopback needs the others.
    IDENTITY_ENDPOINT,
    IDENTITY_HEADER,
    NODE_EXTRA_CA_CERTS,
    KEY_VAULT_VERIFY_CHALLENGE,
  };
}

describeWithBicep("the bundle on the template's settings", () => {
  const cloud = useCloud();

  test('resolves a cluster and makes a user through the feeds, with no key, and is healthy', async () => {
    const ingestion = await startIngestion(cloud.dir);
    onTestFinished(ingestion.close);
    const settings = localised(deployed().settings, cloud, ingestion);
    expect(JSON.stringify(settings)).not.toContain('AccountKey');
    const errors: string[] = [];
    const onLog = (line) => line.includes('"error"') && errors.push(line);
    const host = await startHost({ distDir: 'dist', port: 0, keys: { host: 'key' }, settings, onLog });
    onTestFinished(() => host.close());

    const { putCluster, putExamples, get } = documents(cloud.settings);
    const clientId = await putCluster();
    await putExamples('keycloak', 'user');
    // Sooner than the timers' catch-up could.
    await expect.poll(clientId, { timeout: 29_000 }).toMatch(UUID);
    await expect
      .poll(async () => (await get('SharedServiceAction', 'add-alice')).status?.phase, SOON)
      .toBe('complete');

    await cloud.control('POST', '/cosmos/split');
    const health = await fetch(`${host.apiUrl}/api/read/health?code=key`);
    expect(await health.json()).toEqual({ ok: true, problems: [] });
    expect(ingestion.envelopes).not.toEqual([]);
    expect(errors).toEqual([]);
  });
});
