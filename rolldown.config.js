// Joins what tsc has built into a few files, since loading 200 modules took longer than joining a group.
// The entry points share chunks, so each class exists once. The single modules stay in dist/ for the benchmarks.
import { rolldown } from 'rolldown'

const entries = ['index', 'protocol', 'testing/index', 'kafkajs/index', 'otel/index', 'cli/main']

// Folding or renaming would undo what the hot loops are shaped for.
const asWritten = { platform: 'node', optimization: { inlineConst: false } }

/** The text of a fetch thread's program, from the built module or the source. */
export async function workerSource(input) {
  const bundle = await rolldown({ ...asWritten, input })
  const { output } = await bundle.generate({ format: 'cjs', strict: true, comments: false })
  await bundle.close()
  return output[0].code
}

const embedWorker = {
  name: 'embed-worker',
  load: {
    filter: { id: /fetch[\\/]thread[\\/]source\.js$/ },
    handler: async () =>
      `export const WORKER_SOURCE = ${JSON.stringify(await workerSource('dist/fetch/thread/worker.js'))}`,
  },
}

export default {
  ...asWritten,
  input: Object.fromEntries(entries.map((entry) => [entry, `dist/${entry}.js`])),
  external: ['@opentelemetry/api'],
  treeshake: false,
  plugins: [embedWorker],
  output: { dir: 'dist', format: 'esm', chunkFileNames: 'chunks/[name].js', minify: false },
}
