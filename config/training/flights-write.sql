-- Writes, for every protocol.
\set flight random(1, 10000)
\set traveller random(1, 10000)
\set airport random(1, 60)
\set other random(1, 60)
\set fare random(50, 450)
BEGIN;
SELECT seats FROM flight WHERE id = :flight FOR NO KEY UPDATE;
INSERT INTO ticket (flight, traveller, fare) VALUES (:flight, :traveller, :fare) RETURNING id AS ticket \gset
UPDATE flight SET seats = seats - 1 WHERE id = :flight AND seats > 0;
SAVEPOINT bonus;
UPDATE traveller SET miles = miles + :fare, seen = now() WHERE id = :traveller RETURNING miles;
RELEASE bonus;
COMMIT;
INSERT INTO demand VALUES (:airport, :other, 1) ON CONFLICT (origin, destination) DO UPDATE SET searches = demand.searches + 1;
DELETE FROM ticket WHERE id = :ticket AND fare > 250;
