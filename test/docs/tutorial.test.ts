// The tutorial, played from top to bottom: its files are saved, its commands run, and their output compared with the page's.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { spawnNode, waitFor } from '../support/index.ts'
import { temporaryFolder, tieToParent } from '../support/kafka/index.ts'
import { FENCED, ROOT, read } from './pages.ts'

test('each step of the tutorial prints what the page shows', async () => {
  const folder = temporaryFolder()
  onTestFinished(() => folder.remove())
  mkdirSync(join(folder.path, 'node_modules'))
  symlinkSync(ROOT, join(folder.path, 'node_modules/odradek'), 'junction')
  const blocks = [...read('docs/tutorial.md').matchAll(FENCED)].map(([, language, code]) => ({ language, code }))
  for (const { language, code } of blocks) {
    if (language === 'js') writeFileSync(join(folder.path, /^\/\/ (\S+)/.exec(code)[1]), code)
  }

  const broker = spawnNode(join(folder.path, 'broker.mjs'))
  await waitFor(() => broker.lines.length > 0, 'the broker to start')
  // `npx` would only find this same file.
  const prelude = `${broker.lines[0]}\nnpx() { shift; node node_modules/odradek/dist/cli/main.js "$@"; }\n`
  const env = { PATH: `${dirname(process.execPath)}:${process.env.PATH}` }
  const statuses = []
  let printed = ''
  for (const { language, code } of blocks) {
    if (language === 'sh') {
      const shell = tieToParent(spawn('sh', ['-ec', `exec 2>&1\n${prelude}${code}`], { cwd: folder.path, env }))
      const [output, [status]] = await Promise.all([text(shell.stdout), once(shell, 'close')])
      printed = output
      statuses.push(status)
    } else if (language === 'text') {
      // Partitions may come in any order, so each line is looked for by itself.
      for (const line of code.trimEnd().split('\n')) {
        expect(printed).toContain(line)
        printed = printed.replace(line, '')
      }
    }
  }
  expect(statuses).toEqual([0, 0, 1, 0, 0, 0])
  broker.child.kill()
  await broker.exited
})
