import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { accessSync, constants, existsSync } from 'node:fs'
import { mkdir, mkdtemp, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { basename, delimiter, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { isRunning, outputOf, tieToParent } from './lifetime.ts'
import { waitFor } from './wait.ts'

const ARTIFACTS = {
  '4.4.0': ['org.apache.kafka:kafka_2.13:4.4.0', 'org.apache.kafka:kafka-tools:4.4.0'],
  '3.9.1': ['org.apache.kafka:kafka_2.13:3.9.1', 'org.apache.kafka:kafka-tools:3.9.1'],
  // The ZooKeeper client that 2.1.1 comes with cannot connect on Java 17.
  '2.1.1': ['org.apache.kafka:kafka_2.12:2.1.1', 'org.apache.zookeeper:zookeeper:3.5.10'],
}
const CACHE = fileURLToPath(new URL('../../../.cache/kafka', import.meta.url))
const QUICK_START_FLAGS = ['-Xmx512m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC']

export type KafkaVersion = keyof typeof ARTIFACTS
export const LATEST: KafkaVersion = '4.4.0'

/** The machine lacks a program. Tests skip on this, and on no other failure. */
export class MissingToolError extends Error {}

/** The version that KAFKA_VERSION names, in full ("3.9.1") or in short ("3.9"). */
export function defaultVersion(): KafkaVersion {
  const wanted = process.env.KAFKA_VERSION?.trim() || LATEST
  const versions = Object.keys(ARTIFACTS) as KafkaVersion[]
  const version = versions.find((version) => `${version}.`.startsWith(`${wanted}.`))
  if (!version) throw new Error(`KAFKA_VERSION is ${JSON.stringify(wanted)}. Use one of ${versions.join(', ')}.`)
  return version
}

export function onPath(program: string): boolean {
  return (process.env.PATH ?? '').split(delimiter).some((folder) => {
    try {
      accessSync(join(folder, program), constants.X_OK)
      return true
    } catch {
      return false
    }
  })
}

/** Why Kafka's jars cannot run here, if they cannot. */
export function missingJvm(): string | undefined {
  const absent = ['java', 'javac', 'mvn'].filter((program) => !onPath(program))
  if (absent.length === 0) return undefined
  return `${absent.join(', ')} not found on PATH. Install a JDK (17 or later) and Maven to test against real Kafka.`
}

/** A cache folder, built once. The rename keeps it whole; the lock only spares other processes the same work. */
async function cached(name: string, build: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = join(CACHE, name)
  const lock = `${folder}.lock`
  const tryLock = async () => {
    try {
      await writeFile(lock, String(process.pid), { flag: 'wx' })
      return true
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error
      const holder = Number(await readFile(lock, 'utf8').catch(() => ''))
      if (holder > 0 && !isRunning(holder)) await rm(lock, { force: true })
      return false
    }
  }
  if (existsSync(folder)) return folder
  await mkdir(CACHE, { recursive: true })
  await waitFor(tryLock, `another process to release ${lock}`, 900_000)
  const draft = await mkdtemp(`${folder}.draft-`)
  try {
    if (!existsSync(folder)) {
      await build(draft)
      await rename(draft, folder)
    }
  } catch (error) {
    if (!existsSync(folder)) throw error
  } finally {
    await rm(draft, { recursive: true, force: true })
    await rm(lock, { force: true })
  }
  return folder
}

function pom(version: KafkaVersion): string {
  const dependencies = [...ARTIFACTS[version], 'org.slf4j:slf4j-simple:1.7.36'].map((coordinates) => {
    const [group, artifact, release] = coordinates.split(':')
    return `<dependency><groupId>${group}</groupId><artifactId>${artifact}</artifactId><version>${release}</version></dependency>`
  })
  return `<project><modelVersion>4.0.0</modelVersion>
    <groupId>odradek</groupId><artifactId>kafka</artifactId><version>${version}</version>
    <dependencies>${dependencies.join('\n')}</dependencies></project>`
}

/** The class path of a Kafka release: broker, clients and tools. Maven fetches it on first use. */
export async function kafkaClasspath(version: KafkaVersion = LATEST): Promise<string> {
  const missing = missingJvm()
  if (missing) throw new MissingToolError(missing)
  const folder = await cached(version, async (cwd) => {
    process.stderr.write(`Fetching Apache Kafka ${version} with Maven, once.\n`)
    await writeFile(join(cwd, 'pom.xml'), pom(version))
    const goal = ['dependency:copy-dependencies', '-DoutputDirectory=libs', '-DincludeScope=runtime']
    // With a second logging back end, the broker prints nothing.
    const exclude = '-DexcludeArtifactIds=slf4j-log4j12,slf4j-reload4j'
    await outputOf(tieToParent(spawn('mvn', ['-q', '-B', ...goal, exclude], { cwd })), 'Maven')
  })
  return join(folder, 'libs', '*')
}

export interface JavaOptions {
  /** Whose jars to use. Default: the latest. */
  version?: KafkaVersion
  /** Full JIT and the default collector, for benchmarks. Otherwise the JVM is set to start quickly. */
  tuned?: boolean
  /** Default: 'warn'. Logs go to standard error. */
  logLevel?: 'info' | 'warn' | 'error' | 'off'
  jvmArgs?: readonly string[]
}

/** Runs a class from Kafka's jars, or a .java file (no package; compiled once). The JVM ends with this process. */
export async function spawnJava(
  mainClassOrJavaFile: string | URL,
  args: readonly string[] = [],
  { version = LATEST, tuned = false, logLevel = 'warn', jvmArgs = [] }: JavaOptions = {},
): Promise<ChildProcessWithoutNullStreams> {
  let classpath = await kafkaClasspath(version)
  let main = mainClassOrJavaFile instanceof URL ? fileURLToPath(mainClassOrJavaFile) : mainClassOrJavaFile
  if (main.endsWith('.java')) {
    const file = main
    const hash = createHash('sha256')
      .update(await readFile(file))
      .digest('hex')
    main = basename(file, '.java')
    const classes = await cached(`${main}-${version}-${hash.slice(0, 12)}`, (folder) => {
      const flags = [...QUICK_START_FLAGS.map((flag) => `-J${flag}`), '-proc:none', '-encoding', 'UTF-8']
      return outputOf(spawn('javac', [...flags, '-cp', classpath, '-d', folder, file]), 'javac')
    })
    classpath = `${classes}${delimiter}${classpath}`
  }
  const flags = [
    ...(tuned ? ['-Xmx2g'] : QUICK_START_FLAGS),
    // A killed JVM would leave its counters file behind.
    '-XX:-UsePerfData',
    '-Dfile.encoding=UTF-8',
    `-Dorg.slf4j.simpleLogger.defaultLogLevel=${logLevel}`,
    ...jvmArgs,
  ]
  return tieToParent(spawn('java', [...flags, '-cp', classpath, main, ...args]))
}
