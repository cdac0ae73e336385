export const CompressionTypes = { None: 0, GZIP: 1, Snappy: 2, LZ4: 3, ZSTD: 4 } as const
/** An enum in kafkajs, and so it takes any `number`. */
export type CompressionTypes = number

/** Programs register plug-ins here. They are never called: the codecs are built in. */
export const CompressionCodecs: Record<CompressionTypes, () => unknown> = {}
