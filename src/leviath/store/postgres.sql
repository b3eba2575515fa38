-- A cluster's store. `runs`, `events` and `blobs` answer the same queries as the SQLite tables of those names.
create table leviath (format integer not null);

create sequence versions;
create table runs (
    key bigint generated always as identity primary key,
    id text collate "C" not null unique,
    root text not null,
    owner text not null,                -- the process that took it last
    epoch bigint not null,              -- rises with each taking; every write names the one it expects
    held boolean not null default false,  -- an activity attends to it, and will read its mail before it ends
    queue text not null,
    origin text not null,               -- the machine and folder that keep its run directory
    finished_at double precision,
    length integer not null default 0,
    version bigint not null default 0,  -- rises with each change, in the order of commits
    news bigint not null default 0,     -- the version of the last change that was more than progress
    exported bigint not null default 0, -- the version that its run directory reflects
    notified double precision not null default 0,
    has_webhook boolean,
    status text,
    agent text,
    parent text,
    started_at bigint,
    updated_at bigint,
    last_progress_at bigint,
    question bytea,
    record bytea not null
) with (fillfactor = 70);
create index on runs (started_at, key);
create index on runs (root, version);
create index on runs (finished_at);
create index on runs (origin, (exported < news)) where exported < version;
create index on runs (owner) where held;
create index on runs (key) where question is not null;

create table events (
    position bigint generated always as identity primary key,
    run bigint not null,
    tree bigint,
    writer text not null,
    lines bytea not null
);
create index on events (run, position);
create index on events (tree, position);

create table blobs (sha256 text primary key, data bytea not null);
create table uses (run bigint, sha256 text, primary key (run, sha256));
create index on uses (sha256);

-- Orders that a run's owner has yet to turn into events, and replies that their caller has yet to collect.
create table mail (
    id bigint generated always as identity primary key,
    recipient text not null,
    sender text,
    cause text,                         -- the call that waits until nothing that followed from it is left here
    body bytea not null
);
create index on mail (recipient);
create index on mail (sender);
create index on mail (cause);

-- Runs that need a worker, until one takes them. Temporal is told once for each row, however much mail follows.
create table rings (
    run text primary key,
    id bigint generated always as identity,
    queue text not null,
    ringer text,                        -- the process that is telling it
    tried_at timestamptz default now()  -- null once Temporal has been told
);
create index on rings (tried_at);

-- What a run has spent, with its calls in flight, while that may be more than its record says.
create unlogged table promises (run text primary key, root text not null, usd double precision not null);
create index on promises (root);

-- Children that have been given room in their tree, and are not yet in `runs`.
create unlogged table seats (run text primary key, root text not null, parent text not null);
create index on seats (parent);

create table writers (
    name text primary key,              -- also its connections' application_name, which shows that it is alive
    host text not null,
    pid integer not null,
    queues text[] not null,             -- none, unless it is a worker
    seen_at timestamptz not null default now(),
    serial bigint not null default 0,   -- of its last group, which it sends again if it missed the answer
    outcome jsonb
);

-- Commits take turns, as in SQLite. So positions and versions become visible in order, and no two commits deadlock.
-- Each is one statement, so a client that freezes never holds the turn.
create function take_turn() returns void language sql as $$
    select pg_advisory_xact_lock('runs'::regclass::bigint)
$$;

create function holds(run_id text, its_epoch bigint) returns boolean language sql as $$
    select exists (select from runs where id = run_id and epoch = its_epoch)
$$;

-- Its plans are kept, and one that was made while a table was empty would go on scanning it.
create function commit_group(
    me text, my_serial bigint, batch jsonb,
    records bytea[], questions bytea[], new_lines bytea[], bodies bytea[], contents bytea[]
) returns jsonb language plpgsql set enable_seqscan = off set jit = off as $$
declare
    it record;
    found_run record;
    void bigint[] := '{}';
    wanted text[] := '{}';  -- runs that need a worker, unless they have one
    result jsonb;
begin
    perform take_turn();
    select outcome into result from writers where name = me and serial >= my_serial;
    if found then
        return result;
    end if;

    insert into blobs select * from rows from (jsonb_array_elements_text(batch->'blobs'), unnest(contents))
        on conflict do nothing;

    -- A child exists only if the events of its parent that tell of it do.
    for it in select * from jsonb_to_recordset(batch->'births')
        as (id text, root text, parent text, parent_epoch bigint, queue text, origin text)
    loop
        if it.parent is null then
            insert into runs (id, root, owner, epoch, queue, origin, record)
                values (it.id, it.root, me, 0, it.queue, it.origin, '') on conflict do nothing;
        else
            insert into runs (id, root, owner, epoch, queue, origin, record)
                select it.id, it.root, me, 0, queue, origin, '' from runs where id = it.parent and epoch = it.parent_epoch;
            delete from seats where run = it.id;
        end if;
    end loop;

    for it in select * from rows from (
        jsonb_to_recordset(batch->'changes') as (
            id text, epoch bigint, is_news boolean, rests boolean, read bigint[], uses text[],
            finished_at double precision, length integer, has_webhook boolean, status text, agent text, parent text,
            started_at bigint, updated_at bigint, last_progress_at bigint
        ), unnest(records), unnest(questions), unnest(new_lines)
    ) with ordinality as change(
        id, epoch, is_news, rests, read, uses, finished_at, length, has_webhook, status, agent, parent,
        started_at, updated_at, last_progress_at, record, question, lines, place
    ) loop
        select key, root into found_run from runs where id = it.id and epoch = it.epoch;
        if not found then
            void := void || it.place;
            continue;
        end if;
        if it.lines is not null then
            insert into events (run, tree, writer, lines)
                values (found_run.key, (select key from runs where id = found_run.root), me, it.lines);
        end if;
        if it.record is not null then
            update runs set (
                finished_at, length, has_webhook, status, agent, parent, started_at, updated_at, last_progress_at,
                question, record, version, news
            ) = (
                select it.finished_at, it.length, it.has_webhook, it.status, it.agent, it.parent, it.started_at,
                    it.updated_at, it.last_progress_at, it.question, it.record, next,
                    case when it.is_news then next else news end
                from nextval('versions') as next
            ) where key = found_run.key;
            perform pg_notify('leviath', found_run.root);
        end if;
        if it.uses is not null then
            insert into uses select found_run.key, sha256 from blobs where sha256 = any(it.uses) on conflict do nothing;
        end if;
        if it.read is not null then
            delete from mail where id = any(it.read);
        end if;
        if it.rests then
            update runs set held = false where key = found_run.key;
            delete from promises where run = it.id;
            delete from seats where parent = it.id;
            if exists (select from mail where recipient = it.id) then
                wanted := wanted || it.id;
            end if;
        end if;
    end loop;

    for it in select * from rows from (
        jsonb_to_recordset(batch->'letters') as (recipient text, sender text, epoch bigint, cause text), unnest(bodies)
    ) as letter(recipient, sender, epoch, cause, body) loop
        continue when it.sender is not null and not holds(it.sender, it.epoch);
        select held, owner into found_run from runs where id = it.recipient;
        continue when not found and it.recipient is distinct from it.cause;
        insert into mail (recipient, sender, cause, body) values (it.recipient, it.sender, it.cause, it.body);
        if found_run.held then
            perform pg_notify(found_run.owner, it.recipient);
        else
            wanted := wanted || it.recipient;
        end if;
    end loop;

    for it in select * from jsonb_to_recordset(batch->'takings') as (id text, epoch bigint, holds boolean) loop
        select held, owner into found_run from runs where id = it.id and epoch < it.epoch;
        continue when not found;
        update runs set owner = me, epoch = it.epoch, held = it.holds where id = it.id;
        if it.holds then
            delete from rings where run = it.id;
        end if;
        if found_run.held then
            perform pg_notify(found_run.owner, it.id);
            delete from seats where parent = it.id;
            delete from promises where run = it.id;
        end if;
    end loop;

    for it in select * from jsonb_each_text(batch->'exported') loop
        update runs set exported = it.value::bigint where id = it.key;
    end loop;

    for it in select * from jsonb_to_recordset(batch->'rung') as (run text, id bigint) loop
        update rings set tried_at = null where run = it.run and id = it.id;
    end loop;
    with overdue as (
        update rings set ringer = me, tried_at = now() where batch->>'overdue_secs' is not null and run = any(array(
            select run from rings where tried_at is not null and (
                ringer = me or tried_at <= now() - make_interval(secs => (batch->>'overdue_secs')::float)
                or not exists (select from pg_stat_activity where application_name = ringer)
            ) order by tried_at limit 200
        )) returning run, id, queue
    ), added as (
        insert into rings (run, queue, ringer) select id, queue, me from runs where id = any(wanted) and not held
        on conflict do nothing returning run, id, queue
    )
    select jsonb_build_object('void', void, 'rings', coalesce(jsonb_agg(ring), '[]')) into result
        from (table overdue union all table added) as ring;

    update writers set serial = my_serial, outcome = result, seen_at = now() where name = me;
    return result;
end $$;

create function take_seat(tree text, above text, child text, most integer) returns boolean language plpgsql as $$
begin
    perform take_turn();
    if (select count(*) from runs where root = tree) + (select count(*) from seats where root = tree and run != child)
        >= most
    then
        return false;
    end if;
    insert into seats values (child, tree, above) on conflict do nothing;
    return true;
end $$;

create function remove_runs(ids text[]) returns setof text language plpgsql as $$
declare
    keys bigint[];
begin
    perform take_turn();
    with gone as (delete from runs where id = any(ids) returning key) select array_agg(key) into keys from gone;
    delete from events where run = any(keys);
    delete from mail where recipient = any(ids) or sender = any(ids) and recipient = cause;
    delete from rings where run = any(ids);
    delete from promises where run = any(ids);
    delete from seats where parent = any(ids);
    return query delete from uses where run = any(keys) returning sha256;
end $$;

create function reclaim_blobs(hashes text[]) returns void language plpgsql as $$
begin
    perform take_turn();
    delete from blobs where sha256 = any(hashes) and not exists (select from uses where uses.sha256 = blobs.sha256);
end $$;
