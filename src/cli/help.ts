export const HELP = `Look at Kafka topics and groups, and mend them.

Usage: odradek COMMAND -b BROKERS [flags]

  consume   Print or search records
  produce   Write lines as records
  topics    List topics, or show one's partitions, leaders and offsets
  groups    List groups, or show one's members and lag
  lag       Print or watch a group's lag
  skip      Move a stopped group past one record
  reset     Move a stopped group to an end, a time or an offset
  redrive   Write dead letters back to where they came from

skip, reset and redrive only show their plan until they get --execute.

  odradek COMMAND --help   List a command's flags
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

const TIMES = `A TIME is 15m, 2h or 7d (that long ago), today, yesterday, 2026-03-01 or
'2026-03-01 14:30' (local), 2026-03-01T14:30:00Z, or milliseconds since 1970.
`

export const CONSUME_HELP = `Print the records of Kafka topics.

Usage: odradek consume -b BROKERS -t TOPIC [flags]

  -t, --topic NAME       Repeat it, or use commas, for several
  -g, --group NAME       Join this group, and commit what has been written
      --from START       earliest (default), latest or a TIME.
                         Where the group has a commit, that comes first
      --until END        end or a TIME. Without it, wait for new records
  -n, --count N          Stop after printing N records
  -f, --format NAME      value (default): each value, then a newline
                         json: a line for each record, with nothing lost
                         pretty: place, time, key, headers and value, to read
  -q, --quiet            Show no progress

Choosing records (not with -g):
  -p, --partition N      Repeat it, or use commas, for several
  -o, --offset N         Start at this offset
      --last N           Each partition's last N records, and then stop
      --follow           After those, wait for new records
      --key TEXT         Only records with this very key
      --header NAME=TEXT Only records with this header. NAME alone takes any value
      --grep PATTERN     Only values that this regular expression matches
  -i, --ignore-case      For --grep
      --literal          Take the PATTERN as plain text

${TIMES}
${CONNECTION}
Examples:
  odradek consume -b localhost:9092 -t orders --from 15m --format pretty
  odradek consume -b localhost:9092 -t orders -p 2 -o 5 -n 1 -f pretty
  odradek consume -b localhost:9092 -t orders --until end --grep 'A-1042'
  odradek consume -F client.properties -t orders --until end -f json > orders.jsonl
`

export const PRODUCE_HELP = `Write each line of a file, or of standard input, as a record.

Usage: odradek produce -b BROKERS -t TOPIC [FILE] [flags]

  -t, --topic NAME          It must exist
      --file FILE           The same as FILE
  -f, --format NAME         value (default): each line is a value
                            json: lines as consume -f json prints them
  -p, --partition N         Write to this partition. "any" lets the keys decide,
                            whatever partitions the JSON names
      --key TEXT            The key of every record
  -K, --key-separator TEXT  A line is a key, this text and a value. \\t is a tab
      --header NAME=TEXT    Add this header to every record. It may be repeated
  -z, --compression NAME    none (default), gzip, snappy, lz4 or zstd
  -q, --quiet               Show no progress

Empty lines are passed over. A bad line stops the command, after the lines
before it are written.

${CONNECTION}
Examples:
  echo 'ada:{"id":7}' | odradek produce -b localhost:9092 -t orders -K :
  odradek produce -b localhost:9092 -t orders -f json orders.jsonl
`

export const TOPICS_HELP = `List topics, or show one topic's partitions, leaders, offsets and settings.

Usage: odradek topics -b BROKERS [TOPIC] [flags]

  -t, --topic NAME     The same as TOPIC
      --internal       List Kafka's own topics too
      --json           Print one line of JSON

${CONNECTION}`

export const GROUPS_HELP = `List groups, or show one group's state, protocol, members and lag.

Usage: odradek groups -b BROKERS [GROUP] [flags]

  -g, --group NAME     The same as GROUP
      --json           Print one line of JSON

${CONNECTION}`

export const LAG_HELP = `Print a group's lag in each partition, without joining the group.

Usage: odradek lag -b BROKERS -g GROUP [flags]

  -g, --group NAME     Default: group.id in the --config file
  -w, --watch          Report every 2 seconds, and add the age of the oldest
                       unread record, the rate, the time to catch up and a trend
      --json           One line for each report: an array of partitions

${CONNECTION}
Example:
  odradek lag -b localhost:9092 -g billing --watch
`

export const SKIP_HELP = `Move a group's commit past one record or corrupt batch.
The group must have no members, and must be at that record.

Usage: odradek skip -b BROKERS -g GROUP -t TOPIC -p PARTITION -o OFFSET [flags]

  -g, --group NAME
  -t, --topic NAME
  -p, --partition N
  -o, --offset N       The record to skip
      --ahead          It may lie ahead of the commit, as under key ordering
      --execute        Do it. Without this, only the plan is shown
      --json           Print one line of JSON

${CONNECTION}
Example:
  odradek skip -b localhost:9092 -g billing -t orders -p 2 -o 5 --execute
`

export const RESET_HELP = `Set where a group goes on in a topic. The group must have no members.

Usage: odradek reset -b BROKERS -g GROUP -t TOPIC --to PLACE [flags]

  -g, --group NAME
  -t, --topic NAME     Repeat it, or use commas, for several
  -p, --partition N    Only these partitions. Repeat it, or use commas
      --to PLACE       earliest, latest, a TIME or an offset
      --execute        Do it. Without this, only the plan is shown
      --json           Print one line of JSON

${TIMES}
${CONNECTION}
Example:
  odradek reset -b localhost:9092 -g billing -t orders --to 2h --execute
`

export const REDRIVE_HELP = `Write dead letters back to the topics that they came from, each once.
Every group that reads those topics will see them again.

Usage: odradek redrive -b BROKERS -t DEAD_LETTER_TOPIC [flags]

  -t, --topic NAME     The dead-letter topic. It is not changed
      --to TOPIC       Write to this topic instead
      --from TIME      Only letters written at this time or later
      --until TIME     Only letters written before this time
      --error TEXT     Only letters whose error holds this text, in either case
  -g, --group NAME     Only letters that this group wrote
      --again          Do not look for what an earlier run wrote back
      --execute        Do it. Without this, only the plan is shown
      --json           Print one line of JSON
  -q, --quiet          Show no progress

${TIMES}
${CONNECTION}
Example:
  odradek redrive -b localhost:9092 -t orders.dead --from 2h --error timeout
`
