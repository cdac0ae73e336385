import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

const entryPoints = {
  odradek: 'src/index.ts',
  'odradek/protocol': 'src/protocol.ts',
  'odradek/testing': 'src/testing/index.ts',
  'odradek/kafkajs': 'src/kafkajs/index.ts',
  'odradek/otel': 'src/otel/index.ts',
}
const needKafka = 'test/**/*.kafka.test.ts'

export default defineConfig({
  resolve: {
    alias: Object.entries(entryPoints).map(([name, file]) => ({
      find: new RegExp(`^${name}$`),
      replacement: fileURLToPath(new URL(file, import.meta.url)),
    })),
  },
  test: {
    // Most tests wait for a broker, so more workers than cores pays off.
    maxWorkers: 4,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    setupFiles: ['test/support/guard.ts'],
    projects: [
      { extends: true, test: { name: 'unit', include: ['test/**/*.test.ts'], exclude: [needKafka] } },
      { extends: true, test: { name: 'kafka', include: [needKafka], globalSetup: ['test/support/global-setup.ts'] } },
    ],
  },
})
