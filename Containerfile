# Adds Abreast to an image that has Debian's postgresql-18.  "make image" builds
# it, with the folder of the packages as its context.  The base's entry point,
# command, variables, volumes and stop signal all stay as they are.
ARG BASE
FROM $BASE

# A base changes initdb's sample configuration, as to listen on every address,
# so Abreast's initdb is given that one.
RUN --mount=type=bind,target=/mnt \
    apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /mnt/abreast-18_*.deb /mnt/abreast-18-default_*.deb && \
    rm -rf /var/lib/apt/lists/* && \
    ln -sf /usr/share/postgresql/18/postgresql.conf.sample /usr/share/abreast/18/postgresql/
