SET LOCAL search_path = pg_catalog;
SELECT json_build_object(
  /* optional parts */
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
      'wal_keep_size', 'wal_keep_segments', 'wal_segment_size', 'idle_replication_slot_timeout',
      'synchronized_standby_slots')))
