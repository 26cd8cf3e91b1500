#!/bin/sh
# Writes new passwords and a secret key to .env beside this script, for compose.yaml to read.
set -eu
cd "$(dirname "$0")"

if [ -e .env ]; then
  echo "$PWD/.env exists, and is left as it is: a database needs the secrets that it was set up with." >&2
  exit 1
fi

settings=
for name in POSTGRES_PASSWORD OWNER_PASSWORD GATEWAY_PASSWORD REDIS_PASSWORD MEMWARD_SECRET_KEYS; do
  # Hex needs no escaping in a URL, in .env or in Redis's configuration.
  secret=$(openssl rand -hex 32)
  settings="$settings$name=$secret
"
done

umask 077
printf %s "$settings" >.env
echo "Wrote $PWD/.env. Keep a copy of it, and not with the backups."
