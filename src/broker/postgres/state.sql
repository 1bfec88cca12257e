SET LOCAL search_path = pg_catalog;
SELECT json_build_object(
  -- Whole rows, so that one query serves every version.
  'slots', (
    SELECT coalesce(json_agg(to_jsonb(s) || jsonb_build_object(
      'xmin_age', age(s.xmin),
      'catalog_xmin_age', age(s.catalog_xmin),
      'session', CASE WHEN a.pid IS NOT NULL THEN jsonb_build_object(
        'usename', a.usename, 'application_name', a.application_name) END,
      'sender', to_jsonb(r)) ORDER BY s.slot_name), '[]')
    FROM pg_replication_slots s
    LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid
    LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid),
  'writer', (
    SELECT to_json(w) FROM (
      SELECT pid, application_name AS name, usename AS user, datname AS database,
        xact_start AS began, age(backend_xid) AS xid_age
      FROM pg_stat_activity WHERE backend_xid IS NOT NULL
      UNION ALL
      SELECT NULL, gid, owner, database, prepared, age(transaction) FROM pg_prepared_xacts
      ORDER BY xid_age DESC LIMIT 1) w),
  -- After the slots, so that none of them is ahead of it.
  'head', CASE WHEN pg_is_in_recovery()
    THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())
    ELSE pg_current_wal_lsn() END,
  'timeline', CASE WHEN NOT pg_is_in_recovery()
    THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
  'is_standby', pg_is_in_recovery(),
  'now', clock_timestamp(),
  'user', quote_ident(current_user),
  'address', host(inet_server_addr()) || ':' || inet_server_port(),
  'sees_sessions', pg_has_role('pg_read_all_stats', 'usage'),
  'may_change', EXISTS (
    SELECT FROM pg_roles
    WHERE rolname = current_user AND (rolsuper OR rolreplication)
      OR rolname = 'rds_replication' AND pg_has_role(oid, 'member')),
  'settings', (
    SELECT json_object_agg(name, setting) FROM pg_settings
    WHERE name IN ('server_version', 'wal_level', 'max_slot_wal_keep_size', 'max_wal_size',
      'wal_keep_size', 'wal_keep_segments', 'wal_segment_size')),
  'wal_bytes', /* weight */ NULL)
