-- Creates what is missing. Nodes that start together take turns.
SELECT pg_advisory_xact_lock(0, 0);

DO $schema$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'nunatak' AND tablename = 'facts') THEN
    RETURN;
END IF;

CREATE SCHEMA IF NOT EXISTS nunatak;

CREATE TABLE nunatak.facts (name text PRIMARY KEY, value text NOT NULL);
INSERT INTO nunatak.facts VALUES ('format', '1');

-- Versions and fencing tokens. Each is drawn under the locks of what it marks, so it is higher than the last.
CREATE SEQUENCE nunatak.versions CACHE 1;

-- Both stores. A key's first byte says which.
CREATE TABLE nunatak.entries (
    key bytea PRIMARY KEY,
    version bigint NOT NULL,
    lead bytea,
    value bytea NOT NULL
) WITH (fillfactor = 90, autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE nunatak.entries ALTER value SET STORAGE EXTERNAL;

CREATE TABLE nunatak.nodes (
    id bigint PRIMARY KEY,
    label text NOT NULL,
    agreement text NOT NULL,
    expires timestamptz NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE nunatak.leases (
    name text PRIMARY KEY,
    token bigint NOT NULL UNIQUE,
    node bigint NOT NULL,
    expires timestamptz NOT NULL
) WITH (fillfactor = 50);

CREATE UNLOGGED TABLE nunatak.bulletins (
    node bigint,
    number bigint,
    posted timestamptz NOT NULL DEFAULT now(),
    body bytea NOT NULL,
    PRIMARY KEY (node, number)
);

-- Applies a group of commits in order, and gives each its version, 0 for a conflict or -1 for a lost lease.
--
-- The locks cover every key and range that the group checks or writes, and come sorted, so nothing deadlocks.
-- Each statement after them sees all that their earlier holders committed. The procedure commits by itself:
-- a node that stops in the middle of its message then holds no lock.
CREATE PROCEDURE nunatak.apply(
    locks bigint[], are_exclusive boolean[],
    fences bigint[], last_checks integer[], last_writes integer[],
    check_keys bytea[], check_ends bytea[], check_versions bigint[],
    write_keys bytea[], write_values bytea[], write_leads bytea[],
    INOUT outcomes bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    outcome bigint;
    held bigint;
    checks_done integer := 0;
    writes_done integer := 0;
BEGIN
    PERFORM CASE WHEN is_exclusive THEN pg_advisory_xact_lock(id) ELSE pg_advisory_xact_lock_shared(id) END
        FROM unnest(locks, are_exclusive) AS wanted (id, is_exclusive);
    outcomes := '{}';
    FOR t IN 1..cardinality(fences) LOOP
        outcome := NULL;
        IF fences[t] IS NOT NULL THEN
            PERFORM FROM nunatak.leases WHERE token = fences[t] AND expires > clock_timestamp();
            IF NOT FOUND THEN outcome := -1; END IF;
        END IF;
        FOR c IN checks_done + 1..last_checks[t] LOOP
            EXIT WHEN outcome IS NOT NULL;
            IF check_ends[c] IS NOT NULL THEN
                PERFORM FROM nunatak.entries WHERE key >= check_keys[c] AND key < check_ends[c] LIMIT 1;
                IF FOUND THEN outcome := 0; END IF;
            ELSE
                -- A version of 0 asks for an absent key, and none for a present one.
                SELECT version INTO held FROM nunatak.entries WHERE key = check_keys[c];
                IF coalesce(held, 0) <> coalesce(check_versions[c], held, -1) THEN outcome := 0; END IF;
            END IF;
        END LOOP;
        IF outcome IS NULL THEN
            outcome := nextval('nunatak.versions');
            FOR w IN writes_done + 1..last_writes[t] LOOP
                IF write_values[w] IS NULL THEN
                    DELETE FROM nunatak.entries WHERE key = write_keys[w];
                ELSE
                    INSERT INTO nunatak.entries VALUES (write_keys[w], outcome, write_leads[w], write_values[w])
                        ON CONFLICT (key) DO UPDATE
                        SET version = excluded.version, lead = excluded.lead, value = excluded.value;
                END IF;
            END LOOP;
        END IF;
        outcomes[t] := outcome;
        checks_done := last_checks[t];
        writes_done := last_writes[t];
    END LOOP;
    COMMIT;
END $$;

-- Gives the new token, or NULL if the lease is held.
CREATE FUNCTION nunatak.acquire(wanted text, its_lock bigint, holder bigint, seconds float8)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    granted bigint;
BEGIN
    PERFORM FROM nunatak.leases WHERE name = wanted AND expires > clock_timestamp();
    IF FOUND THEN RETURN NULL; END IF;
    -- Waits for the commits that have passed the last holder's fence.
    PERFORM pg_advisory_xact_lock(its_lock);
    INSERT INTO nunatak.leases AS lease
        VALUES (wanted, nextval('nunatak.versions'), holder, clock_timestamp() + make_interval(secs => seconds))
        ON CONFLICT (name) DO UPDATE SET token = excluded.token, node = excluded.node, expires = excluded.expires
        WHERE lease.expires <= clock_timestamp()
        RETURNING token INTO granted;
    RETURN granted;
END $$;

-- Renews a node and its leases, and gives the live nodes and the leases that it still has.
CREATE FUNCTION nunatak.beat(
    me bigint, my_label text, my_agreement text, tokens bigint[], seconds float8,
    OUT live bigint[], OUT kept bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    term interval := make_interval(secs => seconds);
BEGIN
    INSERT INTO nunatak.nodes VALUES (me, my_label, my_agreement, clock_timestamp() + term)
        ON CONFLICT (id) DO UPDATE SET expires = excluded.expires;
    UPDATE nunatak.leases SET expires = clock_timestamp() + term
        WHERE token = ANY (tokens) AND expires > clock_timestamp() AND expires < clock_timestamp() + term * 0.8;
    kept := ARRAY(SELECT token FROM nunatak.leases WHERE token = ANY (tokens) AND expires > clock_timestamp());
    live := ARRAY(SELECT id FROM nunatak.nodes WHERE expires > clock_timestamp() ORDER BY id);
    IF live[1] = me THEN
        DELETE FROM nunatak.bulletins WHERE posted < now() - interval '10 seconds';
        DELETE FROM nunatak.leases WHERE expires < now() - interval '1 minute';
        DELETE FROM nunatak.nodes WHERE expires < now() - interval '1 minute';
    END IF;
END $$;

-- The first caller settles the master key.
CREATE FUNCTION nunatak.require_master_key(fingerprint text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO nunatak.facts VALUES ('master key', fingerprint) ON CONFLICT DO NOTHING;
    IF NOT EXISTS (SELECT FROM nunatak.facts WHERE name = 'master key' AND value = fingerprint) THEN
        RAISE 'this is not the master key that the cluster''s data was written with';
    END IF;
END $$;

CREATE FUNCTION nunatak.admit(me bigint, my_label text, my_agreement text, fingerprint text, seconds float8)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    other text;
BEGIN
    PERFORM pg_advisory_xact_lock(0, 0);
    IF EXISTS (SELECT FROM nunatak.facts WHERE name = 'importing') THEN
        RAISE 'a migration into this database has not finished; run nunatak migrate again';
    END IF;
    PERFORM nunatak.require_master_key(fingerprint);
    SELECT label INTO other FROM nunatak.nodes WHERE agreement <> my_agreement AND expires > clock_timestamp();
    IF FOUND THEN
        RAISE 'the running node % has other root keys, or another account or region', other;
    END IF;
    INSERT INTO nunatak.facts VALUES ('has served', '') ON CONFLICT DO NOTHING;
    INSERT INTO nunatak.nodes VALUES (me, my_label, my_agreement, clock_timestamp() + make_interval(secs => seconds));
END $$;

CREATE FUNCTION nunatak.begin_import(source text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    earlier text;
BEGIN
    PERFORM pg_advisory_xact_lock(0, 0);
    SELECT value INTO earlier FROM nunatak.facts WHERE name = 'source';
    IF EXISTS (SELECT FROM nunatak.facts WHERE name = 'has served') THEN
        RAISE 'a node has already served from this database';
    ELSIF earlier <> source OR (earlier IS NULL AND EXISTS (SELECT FROM nunatak.entries)) THEN
        RAISE 'this database holds other data';
    END IF;
    INSERT INTO nunatak.facts VALUES ('source', source), ('importing', '') ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION nunatak.import(keys bytea[], their_versions bigint[], their_values bytea[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(0, 0);
    IF NOT EXISTS (SELECT FROM nunatak.facts WHERE name = 'importing') THEN
        RAISE 'no migration into this database is under way';
    END IF;
    PERFORM setval('nunatak.versions', greatest(nextval('nunatak.versions'), max(version)))
        FROM unnest(their_versions) AS version;
    INSERT INTO nunatak.entries AS entry (key, version, value) SELECT * FROM unnest(keys, their_versions, their_values)
        ON CONFLICT (key) DO UPDATE SET version = excluded.version, lead = NULL, value = excluded.value
        WHERE (entry.version, entry.value) <> (excluded.version, excluded.value);
END $$;

END $schema$;

DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM nunatak.facts WHERE name = 'format' AND value = '1') THEN
        RAISE 'the database is in format %, and this release reads format 1',
            (SELECT value FROM nunatak.facts WHERE name = 'format');
    END IF;
END $$;
