-- A pipeline in which every session reads the same few pages.
\set flight random(1, 4)
\set other random(1, 10000)
\set airport random(1, 60)
\startpipeline
SELECT state, seats, departs FROM flight WHERE id = :flight;
SELECT code, city FROM airport WHERE code = :airport;
SELECT member FROM crew WHERE flight = :flight ORDER BY member;
SELECT count(*) FROM flight WHERE id = :other;
SELECT id, passport, name FROM traveller WHERE id = :other;
SELECT c.duty, a.open FROM flight f JOIN crew c ON c.flight = f.id JOIN airport a ON a.code = f.origin WHERE f.id = :flight;
SELECT 1 FROM ticket WHERE id = :other FOR SHARE;
\endpipeline
