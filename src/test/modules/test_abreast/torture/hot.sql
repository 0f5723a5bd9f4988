-- A few rows that everybody reads and some change.  Their sum is always zero.
CREATE TABLE hot_rows (k int PRIMARY KEY, v int NOT NULL, pad char(200) NOT NULL DEFAULT '');
INSERT INTO hot_rows SELECT k, 0 FROM generate_series(0, 49) k;

CREATE PROCEDURE move_hot_rows(a int, amount int) LANGUAGE sql AS $$
	UPDATE hot_rows SET v = v + amount WHERE k = a;
	UPDATE hot_rows SET v = v - amount WHERE k = a + 25;
$$;

-- Reads them by a sequential scan, by key, and from the index alone.
CREATE PROCEDURE check_hot_rows() LANGUAGE plpgsql AS $$
DECLARE
	answer text;
BEGIN
	SELECT concat_ws(' ', (SELECT count(*) || ' ' || sum(v) FROM hot_rows),
					 sum((SELECT v FROM hot_rows WHERE k = g)), count((SELECT k FROM hot_rows WHERE k = g)))
	INTO answer FROM generate_series(0, 49) g;
	IF answer <> '50 0 0 50' THEN
		RAISE 'wrong answer from hot_rows: %', answer;
	END IF;
END $$ SET random_page_cost = 0.1 SET cpu_tuple_cost = 1;
