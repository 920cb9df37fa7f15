# shellcheck shell=bash
# What the studies in this folder share: they fetch a checkpoint, and make each file from it once.

# Prints the folder of a checkpoint, which is given as a folder or as a Hugging Face id with an optional @REVISION.
fetch() {
    local id revision
    if [ -d "$1" ]; then echo "$1" && return; fi
    IFS=@ read -r id revision <<<"$1"
    hf download --quiet "$id" --revision "${revision:-main}" && return
    echo "$id is not a folder, and could not be downloaded from Hugging Face. Check the name." >&2
    return 2
}

# Prints a hash of a checkpoint's files. Its name would not do, since trainers overwrite a checkpoint in place.
contents() (
    cd -- "$1" || exit
    shopt -s dotglob
    for file in ./*; do
        if [ -f "$file" ]; then sha256sum "$file"; fi
    done | LC_ALL=C sort | sha256sum
)

# once FILE ORIGIN COMMAND... runs the command that writes FILE, unless FILE is whole and came from the same ORIGIN.
once() {
    local file=$1 origin=$2
    shift 2
    if [[ -e $file && -e $file.origin && $(<"$file.origin") == "$origin" ]]; then return; fi
    rm -f -- "$file.origin"
    echo "Making $file. The log is $file.log."
    "$@" >"$file.log" 2>&1 || { tail -n 5 -- "$file.log" >&2 && exit 2; }
    echo "$origin" >"$file.origin"
}

# convert CHECKPOINT FILE TYPE ORIGIN
convert() {
    once "$2" "$3 $4" convert_hf_to_gguf.py "$1" --outtype "$3" --outfile "$2"
}
