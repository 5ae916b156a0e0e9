#!/usr/bin/env bash
# For the web, React Native and Flutter packages: each is made in $stage, and then `deliver` moves it into place.
# It keeps to what macOS has.
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
# Lists the files of a package, so that the next run deletes those and no others.
listing=.attestgate-files

# Copies files of a client, and what their links lead to. Usage: copy CLIENT PATH...
copy() {
  local path
  for path in "${@:2}"; do
    mkdir -p "$stage/$(dirname "$path")"
    cp -RL "clients/$1/$path" "$stage/$path"
  done
}

# Builds a client's JavaScript and types, and writes its package.json. They go to lib, since apps have git ignore dist.
compile() {
  local tools=$PWD/.tools/script-clients compiler=(npx --yes --package typescript@5.9 tsc)
  [[ ! -x $tools/bin/tsc ]] || export CONDA_PREFIX=$tools PATH=$tools/bin:$PATH
  command -v node >/dev/null || { echo "Node is needed to build the $1 package." >&2; exit 1; }
  [[ $(tsc --version 2>/dev/null) != "Version 5.9."* ]] || compiler=(tsc)
  "${compiler[@]}" --project "clients/$1" --noCheck --outDir "$stage/lib" >&2
  node -e '
    const { scripts, devDependencies, files, ...kept } = JSON.parse(fs.readFileSync(0, "utf8"));
    const entries = { types: "./lib/index.d.ts", main: "./lib/index.js" };
    if (kept.exports) entries.exports = { ".": { types: entries.types, default: entries.main } };
    console.log(JSON.stringify({ ...kept, ...entries }, null, 2));
  ' <"clients/$1/package.json" >"$stage/package.json"
}

# The files in a directory, but for those that git, npm, pub, Gradle and Xcode put beside a package.
files_in() {
  (cd "$1" && find . \( -name .git -o -name node_modules -o -name .dart_tool -o -name .gradle -o -name .kotlin \
    -o -name .swiftpm -o -name .build -o -path ./android/build -o -name .DS_Store -o -name pubspec.lock \
    -o -name package-lock.json -o -name 'attestgate-*.tgz' -o -name "$listing" \) -prune -o ! -type d -print) |
    LC_ALL=C sort
}

# Usage: deliver DIRECTORY PAGE, where PAGE is the package's page in the manual.
deliver() {
  local directory=$1 written=/dev/null other file
  cp LICENSE "$stage/"
  printf '# attestgate %s\n\nA client for an attestgate gateway. Its manual is docs/%s in the attestgate repository.\n' \
    "$(<VERSION)" "$2" >"$stage/README.md"
  files_in "$stage" >"$stage/$listing"

  [[ -d $directory || ! -e $directory ]] || { echo "$directory is not a directory." >&2; exit 1; }
  mkdir -p "$directory"
  [[ ! -f $directory/$listing ]] || written=$directory/$listing
  # A checkout on Windows may have changed the list's line ends.
  other=$(files_in "$directory" | LC_ALL=C comm -23 - <(tr -d '\r' <"$written") | sed -n '1s|^\./||p')
  if [[ -n $other ]]; then
    echo "$directory holds $other, which this script did not write. Move that, or choose an empty directory." >&2
    exit 1
  fi
  files_in "$directory" | while IFS= read -r file; do
    rm "$directory/$file"
    (cd "$directory" && rmdir -p "$(dirname "$file")") 2>/dev/null || true
  done
  # The list first, so that a run that is cut short can be repeated.
  cp "$stage/$listing" "$directory/"
  cp -R "$stage"/* "$directory/"
  echo "Wrote version $(<VERSION) to $directory"
}
