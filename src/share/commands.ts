// Commands for error messages. People paste them into a shell.
import { shellWord } from '../errors.ts'

export function setGroupConfig(groupId: string, setting: string): string {
  const group = `--entity-type groups --entity-name ${shellWord(groupId)}`
  return `kafka-configs.sh --bootstrap-server HOST:PORT --alter ${group} --add-config ${setting}`
}

export function rewindGroup(groupId: string, topic: string): string {
  const what = `--group ${shellWord(groupId)} --topic ${shellWord(topic)}`
  return `kafka-share-groups.sh --bootstrap-server HOST:PORT --reset-offsets ${what} --to-earliest --execute`
}
