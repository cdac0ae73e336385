export const HELP = `Read Kafka topics, and see how far a group is behind.

Usage:
  odradek consume -b BROKERS -t TOPIC [flags]   Print records
  odradek lag -b BROKERS -g GROUP [flags]       Print a group's lag
  odradek COMMAND --help                        List a command's flags
  odradek --version

Exit codes: 0 done, 1 failed, 2 wrong arguments or settings.
`

const CONNECTION = `Connection (a flag comes first, then the file, then the variable):
  -b, --brokers LIST         host:port,host:port            KAFKA_BROKERS
  -F, --config FILE          A client.properties file       KAFKA_CLIENT_CONFIG
      --tls                  Encrypt, and verify brokers    KAFKA_TLS
      --tls-ca FILE          Authorities to trust, in PEM   KAFKA_TLS_CA
      --tls-cert FILE        Client's PEM or PKCS #12 file  KAFKA_TLS_CERT
      --tls-key FILE         Its key, if kept apart         KAFKA_TLS_KEY
      --tls-passphrase TEXT  For that key                   KAFKA_TLS_PASSPHRASE
      --mechanism NAME       PLAIN, SCRAM-SHA-256,          KAFKA_SASL_MECHANISM
                             SCRAM-SHA-512 or OAUTHBEARER
      --username NAME                                       KAFKA_SASL_USERNAME
      --password TEXT                                       KAFKA_SASL_PASSWORD
      --token TEXT           For OAUTHBEARER                KAFKA_SASL_TOKEN
      --isolation LEVEL      read_committed (default) or read_uncommitted

Other users can see flags in the process list: keep secrets in the file or in
variables.
`

export const CONSUME_HELP = `Print the records of Kafka topics.

Usage: odradek consume -b BROKERS -t TOPIC [flags]

  -t, --topic NAME     Repeat it, or use commas, for several
  -g, --group NAME     Join this group, and commit what has been written
      --from START     earliest (default), latest or a TIME.
                       Where the group has a commit, that comes first
      --until END      end or a TIME. Without it, wait for new records
  -n, --count N        Stop after N records
  -f, --format NAME    value (default): each value, then a newline
                       json: a line for each record, with nothing lost
                       pretty: place, time, key, headers and value, to read
  -q, --quiet          Show no progress

A TIME is 15m, 2h or 7d (that long ago), today, yesterday, 2026-03-01 or
'2026-03-01 14:30' (local), 2026-03-01T14:30:00Z, or milliseconds since 1970.

${CONNECTION}
Examples:
  odradek consume -b localhost:9092 -t orders --from 15m --format pretty
  odradek consume -F client.properties -t orders --until end -f json > orders.jsonl
`

export const LAG_HELP = `Print a group's lag in each partition, without joining the group.

Usage: odradek lag -b BROKERS -g GROUP [flags]

  -g, --group NAME     Default: group.id in the --config file
  -w, --watch          Report again every 2 seconds
      --json           One line for each report: an array of partitions

${CONNECTION}
Example:
  odradek lag -b localhost:9092 -g billing --watch
`
