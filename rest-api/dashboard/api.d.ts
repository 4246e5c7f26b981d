// The parts of the API's answers that the dashboard reads. `rest-api/src/types` defines them.

declare namespace Api {
  interface Flow {
    source: string;
    target: string;
    enabled: boolean;
    path: string;
  }

  interface Instance {
    state: string;
    worker_id: string;
    trace?: string;
  }

  interface Connector {
    name: string;
    config: Record<string, string>;
    status?: { connector: Instance; tasks: (Instance & { id: number })[] };
  }

  interface Member {
    worker_id: string;
    url: string;
    role: string;
    connectors: string[];
    tasks: { connector: string; task: number }[];
  }

  interface Cluster {
    group_id: string;
    worker_id: string;
    generation: number | null;
    members: Member[];
    standby: string | null;
    notes: string[];
    paused: string[];
  }

  interface KeyFault {
    key: string;
    message: string;
  }

  interface PreviewedTopic {
    topic: string;
    target_topic: string | null;
    two_way: boolean;
  }

  interface Preview {
    errors: KeyFault[];
    warnings: KeyFault[];
    topic_count: number | null;
    topics: PreviewedTopic[];
  }

  interface Problem {
    subject: string;
    topic?: string;
    partition?: number;
    group?: string;
    kind: string;
    cause: string;
    remedy?: string | null;
    since?: number;
  }

  interface Report {
    connector: string;
    task: number | null;
    problems: Problem[];
    details: { two_way?: { topic: string }[]; schemas?: Schemas } | null;
  }

  interface Schemas {
    context: string | null;
    copied: number;
    pending: number;
    stopped: number;
  }

  interface Reports {
    instances: Report[];
    unanswered: { worker_id: string; cause: string }[];
  }

  interface PartitionLag {
    topic: string;
    partition: number;
    target_topic: string | null;
    state: string;
    rate_limited: boolean;
    padding?: { at: number; to: number };
    task: number | null;
    worker_id: string | null;
    position: number | null;
    position_at: number | null;
    end: number | null;
    end_at: number | null;
    lag: number | null;
    lag_seconds: number | null;
    records: number | null;
    bytes: number | null;
    problem: Problem | null;
  }

  interface ConnectorLag {
    name: string;
    source: string;
    target: string;
    source_error: string | null;
    target_error: string | null;
    positions_at: number | null;
    partitions: PartitionLag[];
  }

  interface Lag {
    at: number;
    connectors: ConnectorLag[];
  }

  interface GroupSummary {
    group: string;
    skipped: string | null;
    source_error: string | null;
  }

  interface Groups {
    source_error: string | null;
    groups: GroupSummary[];
  }

  interface GroupPosition {
    topic: string;
    partition: number;
    source_offset: number | null;
    target_topic: string | null;
    target_offset: number | null;
    reason: string | null;
    target_commit: number | null;
  }

  interface Group extends GroupSummary {
    partitions: GroupPosition[];
  }

  type Verdict = 'ready' | 'not_ready' | 'source_down' | 'failed_over' | 'unknown';

  interface Finding {
    kind: string;
    blocking: boolean;
    group: string | null;
    topic: string | null;
    cause: string;
    remedy: string | null;
  }

  interface GroupReadiness {
    group: string;
    failed_over: boolean;
    exact: boolean;
    commits_read_at: number | null;
  }

  interface Application {
    group: string;
    guarantee: 'exactly_once' | 'at_least_once' | null;
    internal_topics: string[];
    outputs: string[];
    point_at: number | null;
    doubt: { cause: string } | null;
  }

  interface Readiness {
    source: string;
    target: string;
    at: number;
    verdict: Verdict;
    headline: string;
    complete_at: number | null;
    topics: { waiting: number | null; deleted?: number }[];
    groups: GroupReadiness[];
    applications: Application[];
    findings: Finding[];
  }

  type OrderOptions = Record<string, string | string[] | boolean | null | undefined>;

  interface Order {
    id: string;
    source: string;
    target: string;
    command: string;
    options: OrderOptions;
    caller: string;
    at: number;
    state: string;
    summary: string;
    progress: { done: number; total: number } | null;
    /** That of another command, such as `verify`, has no `direction`. */
    report: MoveReport | null;
  }

  type Scope = 'flow' | { topic: string } | { group: string };

  interface Gap {
    topic: string;
    from: number;
    to: number;
  }

  interface Unshared extends Gap {
    records: number;
    exact: boolean;
  }

  interface GroupReport {
    group: string;
    state: string;
    note: string | null;
    partitions: { exact: boolean; note: string | null }[];
  }

  interface MoveReport {
    direction?: string;
    dry_run: boolean;
    drill: string | null;
    source_error: string | null;
    groups: GroupReport[];
    applications?: Application[];
    unlisted: string | null;
    unfollowed: string[];
    unmarked: string[];
    marks_set: Scope[];
    marks_cleared: Scope[];
    not_copied: Gap[];
    skips_stranded: boolean;
    restored: Unshared[];
    left_on_target: Unshared[];
    equal_offsets: { topic: string; partition: number; ends_at: number | null }[];
    deleted: string[];
    acls: { granted: unknown[]; missing: unknown[]; errors: string[] } | null;
    active_on_source: Record<string, string>;
    only_on_target: string[];
    schemas?: { imported: number; differences: { subject: string }[]; error: string | null } | null;
    readiness: Readiness | null;
  }

  interface Validation {
    configs: { value: { name: string; errors: string[] } }[];
  }
}
