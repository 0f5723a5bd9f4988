"""A wholesaler's five transactions, derived from the ideas of TPC-C. The figures cannot be compared with TPC's."""

from pathlib import Path

from .datasets import Dataset
from .meters import Instructions
from .model import Workload
from .pgbench import Load, mixed
from .scripts import Scripts
from .server import Server
from .writing import WriteThroughput

SCHEMA = (Path(__file__).resolve().parents[1] / "orders" / "schema.sql").read_text()
LINES = 10  # of an order
DISTRICTS = 10

# Each client belongs to one warehouse.
PLACE = f"\\set w 1 + :client_id % :scale\n\\set d random(1, {DISTRICTS})\n"
SOME_CUSTOMER = "\\set c 1 + permute(random_exponential(0, 299, 3), 300, 1)\n"

# Most customers give their name, and the middle one of those who bear it is taken.
FIND_CUSTOMER = SOME_CUSTOMER + r"""\if random(1, 100) <= 60
SELECT id AS c FROM customer WHERE warehouse = :w AND district = :d AND surname = 'surname' || :c::int % 100
  ORDER BY forename OFFSET 1 LIMIT 1 \gset
\endif
"""

# Line n has an item of the nth thousand, so all orders lock their stock in the same order.
ORDER_LINE = r"""\set n :n + 1
\set i 1000 * :n - permute(random_exponential(0, 999, 3), 1000, 1)
\set quantity random(1, 10)
SELECT price, name FROM item WHERE id = :i \gset
SELECT quantity AS held, notes FROM stock WHERE warehouse = :w AND item = :i FOR NO KEY UPDATE \gset
\set held :held - :quantity + CASE WHEN :held - :quantity < 10 THEN 91 ELSE 0 END
UPDATE stock SET quantity = :held, sold = sold + :quantity WHERE warehouse = :w AND item = :i;
INSERT INTO order_line VALUES (:w, :d, :o, :n, :i, :quantity, :quantity::int * :price::numeric);
"""

NEW_ORDER = PLACE + SOME_CUSTOMER + r"""\set n 0
BEGIN;
SELECT c.discount, c.surname, w.tax FROM customer c JOIN warehouse w ON w.id = c.warehouse
  WHERE c.warehouse = :w AND c.district = :d AND c.id = :c;
UPDATE district SET next_order = next_order + 1 WHERE warehouse = :w AND id = :d
  RETURNING next_order - 1 AS o, tax \gset
INSERT INTO orders VALUES (:w, :d, :o, :c, now());
INSERT INTO undelivered VALUES (:w, :d, :o);
""" + ORDER_LINE * LINES + r"""\if random(1, 100) = 1
ROLLBACK;
\else
COMMIT;
\endif
"""

PAYMENT = PLACE + r"""\set amount random(1, 5000)
BEGIN;
UPDATE warehouse SET takings = takings + :amount WHERE id = :w RETURNING name;
UPDATE district SET takings = takings + :amount WHERE warehouse = :w AND id = :d RETURNING name;
""" + FIND_CUSTOMER + r"""UPDATE customer SET balance = balance - :amount, payments = payments + 1
  WHERE warehouse = :w AND district = :d AND id = :c RETURNING forename, surname, balance;
INSERT INTO payment VALUES (:w, :d, :c, now(), :amount);
COMMIT;
"""

ORDER_STATUS = PLACE + "BEGIN;\n" + FIND_CUSTOMER + r"""SELECT forename, surname, balance FROM customer
  WHERE warehouse = :w AND district = :d AND id = :c;
SELECT id AS o, placed FROM orders WHERE warehouse = :w AND district = :d AND customer = :c
  ORDER BY id DESC LIMIT 1 \gset
SELECT item, quantity, amount, delivered FROM order_line WHERE warehouse = :w AND district = :d AND order_id = :o;
COMMIT;
"""

# \aset, unlike \gset, lets a district have no order waiting.
DISTRICT_DELIVERY = r"""\set d :d + 1
\set o 0
SELECT order_id AS o FROM undelivered WHERE warehouse = :w AND district = :d ORDER BY order_id LIMIT 1 FOR UPDATE \aset
\if :o > 0
DELETE FROM undelivered WHERE warehouse = :w AND district = :d AND order_id = :o;
UPDATE orders SET carrier = :carrier WHERE warehouse = :w AND district = :d AND id = :o RETURNING customer AS c \gset
UPDATE order_line SET delivered = now() WHERE warehouse = :w AND district = :d AND order_id = :o;
SELECT sum(amount) AS total FROM order_line WHERE warehouse = :w AND district = :d AND order_id = :o \gset
UPDATE customer SET balance = balance + :total, deliveries = deliveries + 1
  WHERE warehouse = :w AND district = :d AND id = :c;
\endif
"""

DELIVERY = PLACE + "\\set d 0\n\\set carrier random(1, 10)\nBEGIN;\n" + DISTRICT_DELIVERY * DISTRICTS + "COMMIT;\n"

STOCK_LEVEL = PLACE + r"""\set low random(10, 20)
BEGIN;
SELECT next_order AS o FROM district WHERE warehouse = :w AND id = :d \gset
SELECT count(DISTINCT s.item) FROM order_line l JOIN stock s ON s.warehouse = l.warehouse AND s.item = l.item
  WHERE l.warehouse = :w AND l.district = :d AND l.order_id >= :o::int - 20 AND l.order_id < :o AND s.quantity < :low;
COMMIT;
"""

# Each with its share in percent.
TRANSACTIONS = {"new order": (45, NEW_ORDER), "payment": (43, PAYMENT), "order status": (4, ORDER_STATUS),
                "delivery": (4, DELIVERY), "stock level": (4, STOCK_LEVEL)}


def _fill(server: Server) -> None:
    server.sql(SCHEMA.replace(":scale", str(server.scale)))


ORDERS = Workload(
    "tpcc-derived", "a wholesaler's five transactions, prepared; derived from TPC-C, and not comparable with it",
    Load(mixed(TRANSACTIONS.values()), writes=True),
    (WriteThroughput(), Instructions(Scripts({name: script for name, (_, script) in TRANSACTIONS.items()},
                                             warm_up=20, transactions=20))),
    Dataset("orders", fill=_fill, version=lambda: SCHEMA, scaled=True),
)
