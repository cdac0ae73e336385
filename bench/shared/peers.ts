import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'

const benchDir = dirname(import.meta.dirname)

/** The oldest Node major that each peer supports, where that is newer than Odradek's. */
const oldestNode: Record<string, number> = { '@platformatic/kafka': 22, 'kafka-crab-js': 24 }

/** Why a peer cannot run on this Node version, if it cannot. */
export function tooOldFor(peerPackage: string, version: string = process.version): string | undefined {
  const needed = oldestNode[peerPackage] ?? 0
  const major = Number.parseInt(version.slice(1), 10)
  return major < needed ? `${peerPackage} needs Node ${needed} or later, and this is ${version}` : undefined
}

function npm(args: readonly string[], env: Record<string, string> = {}): boolean {
  return (
    spawnSync('npm', args, { cwd: benchDir, env: { ...process.env, ...env }, stdio: ['ignore', 2, 2] }).status === 0
  )
}

/** Installs the pinned peers into bench/node_modules unless they are there. */
export function installPeers(): void {
  if (existsSync(join(benchDir, 'node_modules/.package-lock.json'))) return
  if (!npm(['ci', '--ignore-scripts'])) throw new Error('Could not install the peers: run `npm ci` in bench/')
}

/** Makes Confluent's native addon load on this Node: a prebuilt one if it can be had, else from source. */
export function buildConfluent(): boolean {
  const name = '@confluentinc/kafka-javascript'
  const loads = (): boolean => spawnSync(process.execPath, ['-e', `require('${name}')`], { cwd: benchDir }).status === 0
  if (loads()) return true
  console.error(`Building ${name} for Node ${process.version}, which can take a few minutes`)
  const prefix = dirname(dirname(process.execPath))
  const local = { CKJS_LINKING: 'dynamic', CXXFLAGS: `-I${join(prefix, 'include')}`, npm_config_nodedir: prefix }
  return npm(['rebuild', name], local) && loads()
}
