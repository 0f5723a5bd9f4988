-- Reads, for every protocol: keys, lists, ranges, joins, subqueries, aggregates and pages.
\set flight random(1, 10000)
\set last :flight + 10
\set traveller random(1, 10000)
\set other random(1, 10000)
\set airport random(1, 60)
\set member random(0, 499)
\set skip 10 * random(0, 2)
SELECT * FROM traveller WHERE id = :traveller LIMIT 1;
SELECT id, name, card FROM traveller WHERE passport = 'P' || :traveller;
SELECT * FROM airport WHERE code = :airport AND open;
SELECT * FROM alert WHERE flight = :flight;
SELECT id, name FROM traveller WHERE id IN (:traveller, :other, :flight) ORDER BY name;
SELECT * FROM timetable WHERE id = :flight AND departs > now();
SELECT id, departs FROM flight WHERE origin = :airport ORDER BY departs LIMIT 10 OFFSET :skip;
SELECT count(*), sum(fare), max(issued) FROM ticket WHERE flight = :flight;
SELECT state, count(*) FROM flight WHERE id BETWEEN :flight AND :last GROUP BY state;
SELECT t.id, t.fare, f.departs, a.city FROM ticket t JOIN flight f ON f.id = t.flight
    LEFT JOIN airport a ON a.code = f.origin WHERE t.traveller = :traveller ORDER BY f.departs DESC;
SELECT DISTINCT p.name FROM traveller p JOIN ticket t ON t.traveller = p.id WHERE t.flight = :flight;
SELECT f.id, (SELECT count(*) FROM crew c WHERE c.flight = f.id) FROM flight f
    WHERE f.id = :flight AND NOT EXISTS (SELECT 1 FROM alert a WHERE a.flight = f.id);
SELECT grams FROM bag WHERE tag = :other;
SELECT 1 FROM crew WHERE flight = :flight AND member = :member;
WITH flown AS (SELECT flight FROM ticket WHERE traveller = :other)
    SELECT coalesce(min(seats), 0) FROM flight WHERE id IN (SELECT flight FROM flown);
