/** The build puts the bundled text of worker.ts here, so that no file is read and an application's bundle works too. */
export const WORKER_SOURCE: string | undefined = undefined
