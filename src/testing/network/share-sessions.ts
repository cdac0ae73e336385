import { KafkaCode } from '../../protocol/index.ts'
import type { Connection } from './connection.ts'

export const OPENING_EPOCH = 0
export const CLOSING_EPOCH = -1

export interface ShareSession {
  /** By topic id and partition. */
  readonly partitions: Map<string, { topicId: string; partitionIndex: number }>
  readonly connection: Connection
  /** Gives back the records that the member holds on this broker. */
  readonly release: () => void
  nextEpoch: number
}

/** One broker's share sessions, by group and member. */
export class ShareSessions {
  readonly #sessions = new Map<string, ShareSession>()

  /** It replaces any that the member had, and the member keeps its locks. */
  open(key: string, connection: Connection, release: () => void): ShareSession {
    const session = { partitions: new Map(), connection, release, nextEpoch: 1 }
    this.#sessions.set(key, session)
    return session
  }

  /** The session, or the error code. */
  resume(key: string, epoch: number): ShareSession | number {
    if (epoch === OPENING_EPOCH) return KafkaCode.INVALID_SHARE_SESSION_EPOCH
    const session = this.#sessions.get(key)
    if (!session) return KafkaCode.SHARE_SESSION_NOT_FOUND
    if (epoch !== CLOSING_EPOCH && epoch !== session.nextEpoch) return KafkaCode.INVALID_SHARE_SESSION_EPOCH
    session.nextEpoch++
    return session
  }

  close(matches: (session: ShareSession) => boolean): void {
    for (const [key, session] of this.#sessions) {
      if (!matches(session)) continue
      this.#sessions.delete(key)
      session.release()
    }
  }

  /** Without releasing anything, as when the broker has gone. */
  clear(): void {
    this.#sessions.clear()
  }
}
