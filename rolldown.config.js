// Joins what tsc has built into a few files, since loading 200 modules took longer than joining a group.
// The entry points share chunks, so each class exists once. The single modules stay in dist/ for the benchmarks.
const entries = ['index', 'protocol', 'testing/index', 'kafkajs/index', 'otel/index', 'cli/main']

export default {
  input: Object.fromEntries(entries.map((entry) => [entry, `dist/${entry}.js`])),
  platform: 'node',
  external: ['@opentelemetry/api'],
  // Folding or renaming would undo what the hot loops are shaped for.
  treeshake: false,
  optimization: { inlineConst: false },
  output: { dir: 'dist', format: 'esm', chunkFileNames: 'chunks/[name].js', minify: false },
}
