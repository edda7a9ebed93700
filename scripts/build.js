import { readdir, rm } from 'node:fs/promises';
import { build } from 'esbuild';

const bundle = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // The Functions host supplies this module.
  external: ['@azure/functions-core'],
  // The SDKs' CommonJS dependencies call require().
  banner: {
    js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
  },
  logLevel: 'warning',
};

// Half of a cold start goes on parsing the bundle. Names stay, so that a stack trace can be read.
const compact = {
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 500,
  mainFields: ['module', 'main'],
};

/** Chunks are named by their content, so those of an earlier build are removed. */
async function buildChunks(outdir, options) {
  const { metafile } = await build({ ...bundle, ...options, outdir, splitting: true, metafile: true });
  const files = (await readdir(outdir)).map((name) => `${outdir}/${name}`);
  await Promise.all(files.filter((file) => !metafile.outputs[file]).map((file) => rm(file, { force: true })));
}

await Promise.all([
  // Each command is a chunk of its own, so that a plain one loads no SDK.
  buildChunks('dist/cli', { entryPoints: ['src/cli/idsync.ts'] }),
  build({ ...bundle, ...compact, entryPoints: ['functions/index.ts'], outfile: 'dist/app.js' }),
  build({ ...bundle, entryPoints: ['src/local/host/main.ts'], outfile: 'dist/host.js' }),
  // The library shares its dependencies with the app that installs it.
  buildChunks('dist/lib', {
    banner: {},
    packages: 'external',
    entryPoints: { index: 'src/index.ts', app: 'functions/index.ts', testing: 'src/testing/index.ts' },
  }),
]);
