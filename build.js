// Builds dist/: single modules with tsc, then the bundles of rolldown.config.js, then a CommonJS copy of those.
// Node loads the ES modules for `require` too. The copy is for loaders that cannot, such as Jest's.
import { spawnSync } from 'node:child_process'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { posix } from 'node:path'
import { build } from 'rolldown'

const manifest = JSON.parse(readFileSync('package.json', 'utf8'))
const entries = Object.values(manifest.exports).flatMap((entry) => entry.import?.slice('./dist/'.length, -3) ?? [])

rmSync('dist', { recursive: true, force: true })
const tsc = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc', '--declarationDir', 'dist/cjs'], {
  stdio: 'inherit',
})
if (tsc.status !== 0) process.exit(1)

for (const config of [(await import('./rolldown.config.js')).default].flat()) await build(config)

await build({
  input: Object.fromEntries(entries.map((entry) => [entry, `dist/${entry}.js`])),
  platform: 'node',
  external: Object.keys(manifest.peerDependencies),
  treeshake: false,
  optimization: { inlineConst: false },
  output: { dir: 'dist/cjs', format: 'cjs', exports: 'named', strict: true, chunkFileNames: 'chunks/[name].js' },
})
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n')

// The types exist once, as CommonJS, which both module systems may import. Two copies of a class would not be assignable.
for (const entry of entries) {
  const types = posix.relative(posix.dirname(entry), `cjs/${entry}.js`).replace(/^\w/, './$&')
  const hasDefault = /^export default /m.test(readFileSync(`dist/cjs/${entry}.d.ts`, 'utf8'))
  const names = hasDefault ? ['*', '{ default }'] : ['*']
  writeFileSync(`dist/${entry}.d.ts`, names.map((name) => `export ${name} from '${types}'\n`).join(''))
}
