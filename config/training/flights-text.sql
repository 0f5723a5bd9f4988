-- For the simple protocol alone: strings and timestamps that vary, and a text that does not repeat.
\set n random(1, 10000)
\set day random(10, 28)
\set airport random(1, 60)
SELECT "traveller"."id", "traveller"."name", "traveller"."wishes" FROM "traveller" WHERE "traveller"."passport" = 'P:n';
SELECT id FROM traveller WHERE lower(name) = 'traveller :n';
SELECT id FROM traveller WHERE passport LIKE 'P:n%' LIMIT 5;
SELECT id, state FROM flight WHERE origin = :airport AND departs >= '2030-01-:day'::timestamptz
    ORDER BY departs LIMIT 3;
SELECT count(*) FROM flight WHERE state = 'delayed' AND departs < '2030-02-:day'::timestamptz;
UPDATE traveller SET name = 'Traveller :n', wishes = '{"row": :day}' WHERE id = :n;
SELECT t.fare AS fare_:n, f.state FROM ticket t JOIN flight f ON f.id = t.flight WHERE t.id = :n;
