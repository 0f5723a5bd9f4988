-- Visitors 1 and 2 each have a role of their own, which has a password and room for one
-- connection.  They share the other roles.
SET scram_iterations = 1;
CREATE ROLE visitor_x LOGIN;
CREATE ROLE visitor_y LOGIN IN ROLE visitor_x;
CREATE ROLE visitor_1 LOGIN IN ROLE visitor_x CONNECTION LIMIT 1 PASSWORD 'of visitor_1';
CREATE ROLE visitor_2 LOGIN IN ROLE visitor_x CONNECTION LIMIT 1 PASSWORD 'of visitor_2';
CREATE ROLE visitor_admin LOGIN SUPERUSER;
ALTER ROLE visitor_y SET search_path = visitor_y;
ALTER ROLE visitor_1 SET search_path = visitor_1;
ALTER ROLE visitor_2 SET search_path = visitor_2;
ALTER ROLE visitor_x SET search_path = visitor_x;
