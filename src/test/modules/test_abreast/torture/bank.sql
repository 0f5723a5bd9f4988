-- Money moves only within a family of four accounts, 1,000 ids apart, so each
-- family always has 4,000.  Each transfer leaves a row in the ledger.
CREATE TABLE account (id int PRIMARY KEY, balance bigint, opening bigint, pad char(100) DEFAULT '');
INSERT INTO account SELECT generate_series(0, 3999), 1000, 1000;
CREATE TABLE ledger (teller int, payer int, payee int, amount int);

-- A tick is announced, outside any transaction's control, after it commits.
CREATE TABLE clock (id int PRIMARY KEY, tick bigint);
INSERT INTO clock VALUES (1, 1);
CREATE SEQUENCE announced;

-- How many notifications each client of speak.pgbench has committed.
CREATE TABLE speaker (id int, said bigint);
INSERT INTO speaker SELECT generate_series(0, 2), 0;

-- This never changes, and is several times the size of the pool.
CREATE TABLE atlas (id int PRIMARY KEY, code int, pad char(100) DEFAULT '') PARTITION BY HASH (id);
CREATE TABLE atlas_0 PARTITION OF atlas FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE atlas_1 PARTITION OF atlas FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO atlas SELECT id, id * 7919 % 100003 FROM generate_series(0, 39999) AS id;

CREATE FUNCTION wrong(what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	RAISE 'wrong answer for %', what;
END $$;

-- More subtransactions than a snapshot can list.
CREATE PROCEDURE pay_in_steps(teller int, payer int, payee int) LANGUAGE plpgsql AS $$
BEGIN
	UPDATE account SET balance = balance - 70 WHERE id = payer;
	FOR i IN 1..70 LOOP
		BEGIN
			UPDATE account SET balance = balance + 1 WHERE id = payee;
		EXCEPTION WHEN division_by_zero THEN
		END;
	END LOOP;
	INSERT INTO ledger VALUES (teller, payer, payee, 70);
END $$;

-- These scan, so they depend on the tables' sizes.
CREATE PROCEDURE check_totals() LANGUAGE plpgsql SET enable_seqscan = on AS $$
BEGIN
	LOCK account IN ACCESS SHARE MODE;
	PERFORM wrong('the total') FROM account HAVING sum(balance) IS DISTINCT FROM 4000000 OR count(*) <> 4000;
	LOCK item IN ACCESS SHARE MODE;
	PERFORM wrong('the number of items') FROM item
	HAVING count(pad || name) <> 200 * (SELECT count(*) FROM present WHERE present);
END $$;

CREATE PROCEDURE change_schema(choice int) LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
	CASE choice
	WHEN 0 THEN CALL rebuild_items();
	WHEN 1 THEN CALL restock_items();
	WHEN 2 THEN CLUSTER account USING account_pkey;
	WHEN 3 THEN
		LOCK account;
		ALTER TABLE account DROP CONSTRAINT account_pkey;
		ALTER TABLE account ADD PRIMARY KEY (id);
	WHEN 4 THEN
		ALTER TABLE atlas DETACH PARTITION atlas_1;
		ALTER TABLE atlas ATTACH PARTITION atlas_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	WHEN 5 THEN
		DROP TABLE IF EXISTS scratch;
		CREATE TABLE scratch AS SELECT * FROM atlas LIMIT 3000;
		PERFORM wrong('a new table') FROM scratch HAVING count(*) <> 3000;
	WHEN 6 THEN ANALYZE account, clock;
	END CASE;
END $$;

CREATE VIEW unexplained_balances AS
SELECT id FROM account LEFT JOIN (
	SELECT id, sum(amount) AS change
	FROM (SELECT payer, -amount FROM ledger UNION ALL SELECT payee, amount FROM ledger) AS moves (id, amount)
	GROUP BY id) AS changes USING (id)
WHERE balance IS DISTINCT FROM opening + coalesce(change, 0);
