import { api, array, bool, bytes, field, int16, int32, int64, list, nullable, string } from '../schema.ts'

export const ApiVersions = api({
  name: 'ApiVersions',
  key: 18,
  versions: [0, 5],
  flexibleSince: 3,
  clientThrottlesSince: 2,
  request: {
    clientSoftwareName: field(string, { since: 3, ignorable: true }),
    clientSoftwareVersion: field(string, { since: 3, ignorable: true }),
    clusterId: field(nullable(string), { since: 5, default: null, ignorable: true }),
    nodeId: field(int32, { since: 5, default: -1, ignorable: true }),
  },
  response: {
    errorCode: int16,
    apiKeys: list({ apiKey: int16, minVersion: int16, maxVersion: int16 }),
    throttleTimeMs: field(int32, { since: 1, ignorable: true }),
    supportedFeatures: field(list({ name: string, minVersion: int16, maxVersion: int16 }), {
      since: 3,
      tag: 0,
      ignorable: true,
    }),
    finalizedFeaturesEpoch: field(int64, { since: 3, tag: 1, default: -1n, ignorable: true }),
    finalizedFeatures: field(list({ name: string, maxVersionLevel: int16, minVersionLevel: int16 }), {
      since: 3,
      tag: 2,
      ignorable: true,
    }),
    zkMigrationReady: field(bool, { since: 3, tag: 3, ignorable: true }),
  },
})

export const SaslHandshake = api({
  name: 'SaslHandshake',
  key: 17,
  versions: [0, 1],
  request: { mechanism: string },
  response: { errorCode: int16, mechanisms: array(string) },
})

export const SaslAuthenticate = api({
  name: 'SaslAuthenticate',
  key: 36,
  versions: [0, 2],
  flexibleSince: 2,
  request: { authBytes: bytes },
  response: {
    errorCode: int16,
    errorMessage: nullable(string),
    authBytes: bytes,
    sessionLifetimeMs: field(int64, { since: 1, ignorable: true }),
  },
})
