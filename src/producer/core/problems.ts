import { OdradekError, quote } from '../../errors.ts'
import type { Target } from './types.ts'

/** Brokers hang up on a request above socket.request.max.bytes, 100 MiB by default, and give no reason. */
export const MAX_RECORD_BYTES = 64 * 1024 * 1024

function named({ topic, partition }: Target): string {
  return `topic ${quote(topic)}${partition === undefined ? '' : ` partition ${partition}`}`
}

function where({ topic, partition }: Target): Target {
  return { topic, partition }
}

export function recordTooLarge(target: Target, bytes: number, cause?: OdradekError): OdradekError {
  const limit = cause
    ? "the broker allows. Raise the topic's max.message.bytes, or use compression"
    : `the limit of ${MAX_RECORD_BYTES}`
  const message = `A record of ${bytes} bytes for ${named(target)} is larger than ${limit}`
  return new OdradekError('RECORD_TOO_LARGE', message, { ...where(target), cause, kafkaCode: cause?.kafkaCode })
}

export function sendTimedOut(target: Target, timeoutMs: number, cause: OdradekError | undefined): OdradekError {
  const message = `A send to ${named(target)} was not written within ${timeoutMs} ms${cause ? `: ${cause.message}` : ''}`
  return new OdradekError('SEND_TIMED_OUT', message, { ...where(target), cause, retriable: true })
}

export function noMetadata(): OdradekError {
  return new OdradekError('REQUEST_TIMED_OUT', 'No broker has described the topic', { retriable: true })
}

/** `reason` is what ended the attempts. */
export function outcomeUnknown(target: Target, reason: OdradekError): OdradekError {
  const cause = reason.code === 'SEND_TIMED_OUT' ? (reason.cause as OdradekError | undefined) : reason
  const end = reason.code === 'SEND_TIMED_OUT' ? 'the time ran out' : 'it could not be sent again'
  const message = `A send to ${named(target)} may or may not have been written: it was not confirmed, and ${end}${cause ? `. ${cause.message}` : ''}`
  return new OdradekError('SEND_OUTCOME_UNKNOWN', message, { ...where(target), cause, retriable: true })
}

export function stillWaiting(target: Target, waitedMs: number, trouble: OdradekError | undefined): OdradekError {
  const { code = 'REQUEST_TIMED_OUT', kafkaCode, broker } = trouble ?? {}
  const message = `Records for ${named(target)} have waited ${Math.round(waitedMs / 1000)} s${trouble ? `: ${trouble.message}` : ''}. Retrying`
  return new OdradekError(code, message, { ...where(target), kafkaCode, broker, cause: trouble, retriable: true })
}

export function transactionAborted(cause: OdradekError): OdradekError {
  if (cause.code === 'TRANSACTION_ABORTED') return cause
  const { kafkaCode } = cause
  const message = `The transaction is aborted. ${cause.message}`
  return new OdradekError('TRANSACTION_ABORTED', message, { cause, kafkaCode, retriable: true })
}

export function commitUnknown(cause: OdradekError): OdradekError {
  const message = `The transaction may or may not have been committed. ${cause.message}`
  return new OdradekError('SEND_OUTCOME_UNKNOWN', message, { cause, retriable: true })
}
