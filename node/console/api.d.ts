// The parts of node/api that the console reads, for the type checker.
declare namespace Api {
  type Health = 'healthy' | 'degraded' | 'failing'
  interface Ref { kind: 'topic' | 'group' | 'queue'; vhost?: string; name: string }
  interface Ticket { user: string; ticket: string }

  interface Finding { check: string; health: Health; summary: string; advice?: string }
  interface Checkup { health: Health; findings: Finding[] }
  interface Shard { id: number; health: Health; leader: number; replicas: number[]; in_sync: number[] }
  interface ClusterNode {
    id: number; rack: string; alive: boolean; state: string; addresses: Record<string, string> | null
    leaders: number; replicas: number; version: string; uptime_seconds: number; connections: number
    disk_free: number; disk_total: number; appended_messages: number; appended_bytes: number; fetched_bytes: number
  }
  interface Cluster {
    id: string; health: Health; problems: Finding[]; self: number; controller: number
    topics: number; partitions: number; queues: number; nodes: ClusterNode[]; shards: Shard[]
  }

  interface Topic { name: string; partitions: number; replication_factor: number; messages: number; appended: number; unavailable: number }
  interface TopicPartition { partition: number; leader: number; replicas: number[]; in_sync: number[]; start: number; end: number }
  interface TopicConfig { name: string; value: string; default: boolean }
  interface TopicDetail extends Topic { partition_list: TopicPartition[]; configs: TopicConfig[]; readers: Ref[] }

  interface Flow { lag: number; lag_seconds: number; rate_in: number; rate_out: number; unavailable: number }
  interface Cause { code: string; summary: string; advice: string }
  interface Why extends Ref, Flow { causes: Cause[]; doubt?: string }

  interface Group extends Flow { name: string; protocol: string; state: string; members: number; topics: string[] }
  interface GroupMember { id: string; client_id: string; address: string; partitions: number }
  interface GroupPartition { topic: string; partition: number; offset: number; end: number; lag: number; lag_seconds: number; member?: string }
  interface GroupDetail extends Group { member_list: GroupMember[]; partitions: GroupPartition[] }

  interface Queue extends Flow {
    vhost: string; name: string; type: string; topic?: string; leader: number; consumers: number; ready: number; unacknowledged: number
  }
  interface QueueConsumer {
    tag: string; address: string; user?: string; node: number; prefetch: number; held: number
    oldest?: { partition: number; offset: number; seconds: number }
  }
  interface QueueDetail extends Queue {
    durable: boolean; exclusive: boolean; auto_delete: boolean; arguments: Record<string, unknown> | null
    replicas: number[]; consumer_list: QueueConsumer[]
  }

  interface Exchange {
    vhost: string; name: string; type: string; durable: boolean; auto_delete: boolean; internal: boolean; delays: boolean
    alternate?: string; bindings: number
  }
  interface Route { destinations: Ref[]; hidden: number; notes: string[] }
  interface Binding {
    vhost: string; source: string; destination: string; destination_type: 'queue' | 'exchange'; key: string; arguments?: Record<string, unknown>
  }

  interface Bytes { text?: string; base64?: string }
  interface Message {
    partition: number; offset: number; time: number; stored_at: number; id?: string
    key: Bytes | null; headers: { name: string; value: Bytes | null }[]; body: Bytes | null; size: number
  }
  interface Cursor { cursor: string; more: boolean }
  interface Fate extends Ref { state: string; detail?: string }
  interface Trace { found: { message: Message; fates: Fate[] }[]; incomplete?: string }

  interface DeadLetterStore extends Ref { messages: number; unavailable: number }
  interface DeadLetter { message: Message; origin: Ref | null; reason: string; deaths: number }
  interface Replayed extends Cursor { replayed: number; skipped: string[] }

  /** A page of a list, whose rows are in the field K. */
  type Page<K extends string, Row> = Record<K, Row[]> & { total: number; incomplete?: string }
}
