-- A wholesaler, derived from the ideas of TPC-C.  It is not that benchmark, and
-- its figures cannot be compared with TPC's.  :scale is the number of warehouses.
SELECT setseed(0.5);

CREATE TABLE warehouse (id int, name text NOT NULL, tax numeric(4, 4) NOT NULL, takings numeric(14, 2) NOT NULL);
CREATE TABLE district (
    warehouse int, id int, name text NOT NULL, tax numeric(4, 4) NOT NULL, takings numeric(14, 2) NOT NULL,
    next_order int NOT NULL
);
CREATE TABLE customer (
    warehouse int, district int, id int, surname text NOT NULL, forename text NOT NULL,
    discount numeric(4, 4) NOT NULL, balance numeric(14, 2) NOT NULL, payments int NOT NULL, deliveries int NOT NULL,
    notes text NOT NULL
) WITH (fillfactor = 90);
CREATE TABLE item (id int, name text NOT NULL, price numeric(5, 2) NOT NULL);
CREATE TABLE stock (
    warehouse int, item int, quantity int NOT NULL, sold int NOT NULL, notes text NOT NULL
) WITH (fillfactor = 90);
CREATE TABLE orders (warehouse int, district int, id int, customer int NOT NULL, placed timestamptz NOT NULL, carrier int);
CREATE TABLE undelivered (warehouse int, district int, order_id int);
CREATE TABLE order_line (
    warehouse int, district int, order_id int, number int, item int NOT NULL, quantity int NOT NULL,
    amount numeric(8, 2) NOT NULL, delivered timestamptz
);
CREATE TABLE payment (
    warehouse int NOT NULL, district int NOT NULL, customer int NOT NULL, paid timestamptz NOT NULL,
    amount numeric(8, 2) NOT NULL
);

INSERT INTO warehouse SELECT w, 'warehouse ' || w, w % 20 / 100.0, 0 FROM generate_series(1, :scale) w;
INSERT INTO district SELECT w.id, d, 'district ' || d, d / 100.0, 0, 301 FROM warehouse w, generate_series(1, 10) d;
INSERT INTO item SELECT i, 'item ' || i, random(100, 9999) / 100.0 FROM generate_series(1, 10000) i;
INSERT INTO stock
    SELECT w.id, i, random(10, 100), 0, repeat('s', 100) FROM warehouse w, generate_series(1, 10000) i ORDER BY 1, 2;
-- Three customers of a district share each surname.
INSERT INTO customer
    SELECT d.warehouse, d.id, c, 'surname' || c % 100, 'forename' || c, c % 50 / 100.0, 0, 0, 0, repeat('c', 200)
    FROM district d, generate_series(1, 300) c ORDER BY 1, 2, 3;
-- Each customer has one order, and a district's last 90 await delivery.
INSERT INTO orders
    SELECT warehouse, district, id, 1 + id * 7 % 300, '2025-01-01', CASE WHEN id <= 210 THEN 1 + id % 10 END FROM customer;
INSERT INTO undelivered SELECT warehouse, district, id FROM orders WHERE carrier IS NULL;
INSERT INTO order_line
    SELECT warehouse, district, id, n, random(1, 10000), 5, 10 * n, CASE WHEN carrier IS NOT NULL THEN placed END
    FROM orders, generate_series(1, 10) n ORDER BY 1, 2, 3, 4;

ALTER TABLE warehouse ADD PRIMARY KEY (id);
ALTER TABLE item ADD PRIMARY KEY (id);
ALTER TABLE district ADD PRIMARY KEY (warehouse, id);
ALTER TABLE customer ADD PRIMARY KEY (warehouse, district, id);
ALTER TABLE stock ADD PRIMARY KEY (warehouse, item);
ALTER TABLE orders ADD PRIMARY KEY (warehouse, district, id), ADD FOREIGN KEY (warehouse, district, customer) REFERENCES customer;
ALTER TABLE undelivered ADD PRIMARY KEY (warehouse, district, order_id),
    ADD FOREIGN KEY (warehouse, district, order_id) REFERENCES orders;
ALTER TABLE order_line ADD PRIMARY KEY (warehouse, district, order_id, number),
    ADD FOREIGN KEY (warehouse, district, order_id) REFERENCES orders, ADD FOREIGN KEY (warehouse, item) REFERENCES stock;
ALTER TABLE payment ADD FOREIGN KEY (warehouse, district, customer) REFERENCES customer;
CREATE INDEX ON customer (warehouse, district, surname, forename);
CREATE INDEX ON orders (warehouse, district, customer, id);
