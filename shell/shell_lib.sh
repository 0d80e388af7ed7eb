#!/usr/bin/env bash
# Source this in a hook, define __config__ and handlers, and end with: hook::run "$@"
# It needs bash 4.4 and jq.

set -Eeuo pipefail
shopt -s inherit_errexit failglob

keelson::traceback() {
  local status=$? frame
  echo "A command failed with status ${status}. The most recent call comes last:" >&2
  for ((frame = ${#FUNCNAME[@]} - 1; frame > 0; frame--)); do
    echo "  ${BASH_SOURCE[frame]:-?}:${BASH_LINENO[frame - 1]} in ${FUNCNAME[frame]}" >&2
  done
}
trap keelson::traceback ERR

# Prints, for the current context, the names of the handlers in the order in which they are tried.
keelson::handlers() {
  context::jq -r '
    .binding as $binding
    | "__on_kubernetes::\($binding)" as $kubernetes
    | if $binding == "onStartup" and .type == null then "__on_startup"
      elif .type == "Synchronization" then "\($kubernetes)::synchronization", $kubernetes
      elif .type == "Event" then
        "\($kubernetes)::\(.watchEvent | ascii_downcase)",
        (select(.watchEvent != "Deleted") | "\($kubernetes)::added_or_modified"),
        $kubernetes
      elif .type == "Group" then "__on_group::\(.groupName)"
      elif .type == "Conversion" then
        "__on_conversion::\($binding)::\([.fromVersion, .toVersion] | map(split("/") | join(".")) | join("::"))",
        "__on_conversion::\($binding)"
      elif .type != null then "__on_\(.type | ascii_downcase)::\($binding)"
      else empty end'
}

hook::run() {
  if [[ "${1:-}" == "--config" ]]; then
    __config__
    exit 0
  fi

  local keelson_bindings keelson_handlers keelson_handler keelson_index
  mapfile -t keelson_bindings <<<"$(context::global::jq -r '.[].binding')"
  for keelson_index in "${!keelson_bindings[@]}"; do
    export BINDING_CONTEXT_CURRENT_INDEX="$keelson_index"
    export BINDING_CONTEXT_CURRENT_BINDING="${keelson_bindings[keelson_index]}"
    mapfile -t keelson_handlers <<<"$(keelson::handlers)"
    for keelson_handler in "${keelson_handlers[@]}" __main__; do
      if declare -F -- "$keelson_handler" >/dev/null; then
        ("$keelson_handler")
        continue 2
      fi
    done
    echo "The hook has no handler for this context. Define one of: ${keelson_handlers[*]} __main__" >&2
    return 1
  done
}

context::global::jq() {
  jq "$@" <"$BINDING_CONTEXT_PATH"
}

context::jq() {
  context::global::jq --argjson index "$BINDING_CONTEXT_CURRENT_INDEX" '.[$index]' | jq "$@"
}

# Runs a jq filter on [the value] at a dotted path, or on [] if there is none. The path is data to jq,
# and never code. [2] in it is an index, and [] stands for each item. What follows the path, such as
# "| length", is jq and works on the value.
keelson::at() {
  local quoted="\"[^\"]*\"|'[^']*'" rest filter=$2
  local path="^($quoted|\[(-?[0-9]*|$quoted)\]|/[[:alnum:]]|[^][[:space:]|,?=!<>+*/()\"'])*"
  [[ $1 =~ $path ]]
  path=${BASH_REMATCH[0]}
  rest=${1#"$path"}
  [[ -z $rest ]] || filter="(. as \$found | \$context | (\$found[0])${rest//\'/\"} | [.]) | $filter"
  context::jq -r --arg path "$path" --arg apostrophe "'" '
    def walk_along($steps):
      $steps[0] as $step
      | if $steps == [] then [.]
        elif $step == [] then (if type == "array" or type == "object" then .[] | walk_along($steps[1:]) else [] end)
        elif type == "object" and has($step) then .[$step] | walk_along($steps[1:])
        elif type == "array" and ($step | test("^-?[0-9]+$")) and ($step | tonumber) < length then .[$step | tonumber] | walk_along($steps[1:])
        else [] end;
    . as $context | walk_along([
      $path
      | scan("(\\[\\])|\"([^\"]*)\"|\($apostrophe)([^\($apostrophe)]*)\($apostrophe)|([^.\\[\\]]+)")
      | if .[0] then [] else map(values)[0] end
    ])
    | '"$filter"
}

context::get() {
  if [[ "${1:-}" == "--required" ]]; then
    shift
    if ! context::has "${1:-}"; then
      echo "The binding context has no ${1:-}, which is required" >&2
      return 1
    fi
  fi
  keelson::at "${1:-}" '.[0]'
}

context::has() { [[ "$(keelson::at "$1" 'length > 0')" == true* ]]; }
context::is_true() { [[ "$(keelson::at "$1" '.[0] == true')" == true ]]; }
context::is_false() { [[ "$(keelson::at "$1" '.[0] == false')" == true ]]; }
context::is_null() { [[ "$(keelson::at "$1" '.[0] == null')" == true ]]; }

# Images that are built on shell-operator's add libraries of their own here.
if compgen -G '/frameworks/shell/*.sh' >/dev/null; then
  for keelson_library in /frameworks/shell/*.sh; do source "$keelson_library"; done
fi
