-- Run on each new connection, whatever the server's, the database's and the role's defaults are.
DO $$ BEGIN
    IF current_setting('server_version_num')::integer < 140000 THEN
        RAISE 'a cluster needs PostgreSQL 14 or later';
    ELSIF pg_is_in_recovery() THEN
        RAISE 'the database is a standby, and a cluster reads and writes only the primary';
    ELSIF current_setting('fsync') = 'off' THEN
        RAISE 'the database runs with fsync = off, and could lose acknowledged writes';
    END IF;
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        SET synchronous_commit = on;
    END IF;
END $$;

-- Locks give the order, and each statement must see what was committed before it.
SET default_transaction_isolation = 'read committed';
SET lock_timeout = '10s';
-- It would end the wait for a synchronous standby, and the commit would then be reported as a success.
SET statement_timeout = 0;
SET idle_in_transaction_session_timeout = '10s';
SET idle_session_timeout = 0;
SET tcp_user_timeout = '30s';
SET tcp_keepalives_idle = 30;

-- Every statement has one right plan, and a plan made for an empty table must not outlive it.
SET plan_cache_mode = force_generic_plan;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET jit = off;
SET max_parallel_workers_per_gather = 0;
