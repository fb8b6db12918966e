#!/usr/bin/env bash
# Installs into .tools/interop the clients that the tests run, unless they are there.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
clients=$root/interop/testdata/clients
target=$root/.tools/interop
mkdir -p "$target"

have() { command -v "$1" >/dev/null; }
say() { echo "install: $*" >&2; }

apt_install() {
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
	[ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
	say "$*"
	"${apt[@]}" update || true
	"${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

conda_install() {
	local prefix=$target/$1
	shift
	say "$*"
	micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$@"
}

install_node() {
	[ ! -x "$target/node" ] || return 0
	if ! have npm && have micromamba; then
		conda_install nodejs 'nodejs>=20'
		PATH=$target/nodejs/bin:$PATH
	elif ! have npm; then
		apt_install nodejs npm
	fi
	ln -sf "$(command -v node)" "$target/node"
}

install_npm_clients() {
	if cmp -s "$clients/package.json" "$target/installed.json"; then return; fi
	say "the JavaScript clients"
	cp "$clients/package.json" "$target/"
	PATH=$PATH:$target/nodejs/bin npm install --prefix "$target" --ignore-scripts --no-audit --no-fund --loglevel error
	# No package's script runs, and wd's would have wrapped these files as modules.
	local wd=$target/node_modules/wd script
	mkdir -p "$wd/build"
	for script in "$wd"/browser-scripts/*.js; do
		echo "module.exports = require('fs').readFileSync(require.resolve('../browser-scripts/${script##*/}'), 'utf8');" \
			>"$wd/build/${script##*/}"
	done
	cp "$clients/package.json" "$target/installed.json"
}

has_selenium() { "$1" -c 'import selenium.webdriver' 2>/dev/null; }

install_python_client() {
	if has_selenium "$target/python3"; then return; fi
	local python
	if has_selenium python3; then
		python=$(command -v python3)
	elif have micromamba; then
		conda_install python python selenium
		python=$target/python/bin/python3
	elif have apt-get; then
		apt_install python3-selenium
		python=/usr/bin/python3
	else
		python3 -m venv "$target/python"
		python=$target/python/bin/python3
		"$python" -m pip install -q selenium
	fi
	# A link would hide a virtual environment from Python.
	printf '#!/bin/sh\nexec "%s" "$@"\n' "$python" >"$target/python3"
	chmod +x "$target/python3"
}

install_node
install_npm_clients
install_python_client
