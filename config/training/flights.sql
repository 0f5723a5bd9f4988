-- An airline's tables, for the scripts beside this file.  No workload of the benchmark uses them.
CREATE TABLE airport (code int PRIMARY KEY, city varchar(40) NOT NULL, open boolean NOT NULL);
CREATE TABLE flight (id int PRIMARY KEY, origin int REFERENCES airport, destination int REFERENCES airport,
                     departs timestamptz NOT NULL, state varchar(12) NOT NULL, seats smallint CHECK (seats >= 0));
CREATE TABLE traveller (id bigint PRIMARY KEY, passport varchar(20) UNIQUE, name text NOT NULL, card uuid,
                        miles numeric NOT NULL DEFAULT 0, wishes jsonb, seen timestamptz);
CREATE TABLE ticket (id bigserial PRIMARY KEY, flight int NOT NULL REFERENCES flight,
                     traveller bigint NOT NULL REFERENCES traveller DEFERRABLE INITIALLY DEFERRED,
                     fare numeric(8, 2), issued timestamptz DEFAULT now());
CREATE TABLE crew (flight int, member int, duty text, PRIMARY KEY (flight, member));
CREATE TABLE alert (id int PRIMARY KEY, flight int, body text);
CREATE TABLE demand (origin int, destination int, searches int, PRIMARY KEY (origin, destination));
CREATE TABLE bag (tag int PRIMARY KEY, grams int) PARTITION BY HASH (tag);
SELECT format('CREATE TABLE bag_%s PARTITION OF bag FOR VALUES WITH (MODULUS 4, REMAINDER %s)', n, n)
FROM generate_series(0, 3) n \gexec
CREATE VIEW timetable AS SELECT f.*, a.city FROM flight f JOIN airport a ON a.code = f.destination WHERE a.open;

INSERT INTO airport SELECT n, 'city ' || n, n % 10 > 0 FROM generate_series(1, 60) n;
INSERT INTO flight
SELECT n, 1 + n % 60, 1 + n * 7 % 59, '2030-01-01'::timestamptz + n * interval '10 minutes',
       CASE WHEN n % 200 = 0 THEN 'delayed' ELSE 'planned' END, 300
FROM generate_series(1, 10000) n;
INSERT INTO traveller
SELECT n, 'P' || n, 'Traveller ' || n, md5(n::text)::uuid, n % 900, '{"seat": "aisle"}' FROM generate_series(1, 10000) n;
INSERT INTO ticket (flight, traveller, fare)
SELECT 1 + n * 31 % 10000, 1 + n * 17 % 9973, 50 + n % 400 FROM generate_series(1, 40000) n;
INSERT INTO crew SELECT 1 + n / 3, n % 500, 'cabin' FROM generate_series(0, 29999) n;
INSERT INTO bag SELECT n, 20000 FROM generate_series(1, 10000) n;

CREATE INDEX ON flight (origin, departs);
CREATE INDEX ON flight (departs) WHERE state = 'delayed';
CREATE INDEX ON traveller (lower(name));
CREATE INDEX ON ticket (flight);
CREATE INDEX ON ticket (traveller);
CREATE INDEX ON crew (member);
VACUUM ANALYZE;
