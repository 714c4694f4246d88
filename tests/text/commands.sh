#!/usr/bin/env bash
# tenon generate, tokenize, run --text and bench --prompt, and the examples. The expected text is
# transformers', and the ids are those of the `tokenizers` package.
# shellcheck source=tests/tap.bash
. "$SOURCE_DIR/tests/tap.bash"
data=$SOURCE_DIR/tests/text/data
model=$data/model
cd "$scratch" || exit 1

if [ ! -e "$BUILD_DIR/libtenon-text.la" ]; then
    exits "without libtenon-text, its commands say so" 1 "built without libtenon-text" tenon tokenize "$model" a
    done_testing
    exit
fi

# gives NAME FILE COMMAND...: its standard output is exactly that file.
gives() {
    local name=$1 file=$2
    shift 2
    "$@" >output 2>errors && cmp -s output "$file"
    report $? "$name" "expected $(cat "$file"), got $(cat output errors)"
}

greedy=(--temperature 0 --max-tokens 24)
gives "generate --raw prints only the new text" "$data/raw.txt" tenon generate "$model" 'Hello, world' --raw "${greedy[@]}"
gives "without it the prompt is a user's message" "$data/chat.txt" tenon generate "$model" Hello "${greedy[@]}"
printf '\xef\xbb\xbfHello, world\r\n' >prompt.txt
gives "a prompt may be a file as Windows saves it" "$data/raw.txt" tenon generate "$model" --raw "${greedy[@]}" <prompt.txt
printf '{{ messages[0].content }}, {{ messages[1].content }}{{ end }}\r\n' >own.jinja
gives "--template, --system and --variables make the prompt" "$data/raw.txt" \
    tenon generate "$model" wor --template own.jinja --system Hello --variables '{"end": "ld"}' "${greedy[@]}"
{ cat "$data/chat.txt" && echo; } >reply.txt
cat reply.txt reply.txt >replies.txt
gives "a chat answers each line, and /clear forgets" replies.txt tenon generate "$model" --chat "${greedy[@]}" <<<$'Hello\n/clear\nHello'
tenon generate "$model" Hello --seed 5 --max-tokens 20 >seeded.txt
gives "a seed repeats a text" seeded.txt tenon generate "$model" Hello --seed 5 --max-tokens 20
exits "a full context is mentioned" 0 "context is full" tenon generate "$model" Hello --raw --context 8 --temperature 0
exits "a prompt longer than the context is refused" 1 "longer than the context of 700" tenon generate "$model" "$(seq 400)"
exits "so is one that is not UTF-8" 1 "not UTF-8" tenon generate "$model" $'caf\xe9'
exits "a bad setting is wrong usage" 2 "--top-p is 2" tenon generate "$model" Hello --top-p 2
exits "so is a raw chat" 2 "--raw needs a prompt" tenon generate "$model" --raw --chat

cp -r "$model" copy && chmod -R u+w copy
head -c 100 "$model/chat_template.jinja" >copy/chat_template.jinja
exits "a cut template is named" 1 "the chat template, line 3" tenon generate copy Hello
sed 's/for message in/for\xc2\xa0message\xc2\xa0in/; s/$/\r/' "$model/chat_template.jinja" >copy/chat_template.jinja
gives "one that was pasted from a web page on Windows works" "$data/chat.txt" tenon generate copy Hello "${greedy[@]}"
printf '{\0{\0' >copy/chat_template.jinja
exits "one in UTF-16 is named" 1 "chat_template.jinja: it has a zero byte" tenon generate copy Hello
exits "also as --template" 1 "chat_template.jinja has a zero byte" tenon generate "$model" Hello --template copy/chat_template.jinja
rm copy/chat_template.jinja
echo '{"model_max_length": 1000000000000000019884624838656}' >copy/tokenizer_config.json
check "a length that stands for no limit is read" tenon tokenize copy a
gives "a model without one continues the text" "$data/raw.txt" tenon generate copy 'Hello, world' "${greedy[@]}"
exits "and cannot chat" 1 "no chat template" tenon generate copy --chat </dev/null
head -c 3000 "$model/tokenizer.json" >copy/tokenizer.json
exits "a cut tokenizer is named" 1 "tokenizer.json: the JSON is cut short" tenon tokenize copy a

# The recorded ids of a text in one of the tokenizers.
recorded() { sed -n "s/^{\"name\":\"$1\".*\"texts\":\[\"$2\"\],[^]]*\"ids\":\"\([0-9 ]*\)\"},{\"texts\":\[\"  two.*/\1/p" "$data/tokenizers.json"; }
text="Hello, world! It's 2024, and we've 1"
printf %s "$text" >text.txt
recorded qwen2.gguf "$text" >ids.txt
gives "tokenize prints a file's ids" ids.txt tenon tokenize "$model" --file text.txt
gives "from a tokenizer.json, and from standard input" ids.txt tenon tokenize "$model/tokenizer.json" <text.txt
prints "--decode goes back" "$text" tenon tokenize "$model" --decode --file ids.txt
prints "--tokens shows offsets and spellings" $'2\t1:11\t<|im_end|>' tenon tokenize "$model" 'a<|im_end|>' --tokens
prints "--plain spells out special tokens" $'\t1:2\t<\n' tenon tokenize "$model" 'a<|im_end|>' --tokens --plain
prints "--chat adds the template's" $'0\t\t<s>\n1\t' tenon tokenize "$model" a --tokens --chat
printf '\xff\xfea\0' >wide.txt
exits "a file that is not UTF-8 is named" 1 "wide.txt: the text is not UTF-8" tenon tokenize "$model" --file wide.txt
exits "so is a word that is no id" 1 '"1x" is no token' tenon tokenize "$model" --decode '3 1x'
if have_plugin gguf; then
    recorded bert.gguf "$text" >ids.txt
    gives "a GGUF file's ids have its special tokens" ids.txt tenon tokenize "$data/bert.gguf" --file text.txt
    head -c 2000 "$data/bert.gguf" >cut.gguf
    exits "a cut one is named" 1 "cut.gguf" tenon tokenize cut.gguf a
else
    skip "GGUF vocabularies" "there is no gguf plugin"
fi

tenon bench "$model" --prompt 70 --generate 5 --json >bench.json
for key in prompt_tokens_per_s generate_tokens_per_s first_token_ms; do
    check "bench --prompt --generate has $key" grep -qE "^\{.*\"$key\": [0-9]*[1-9][0-9]*\.[0-9]+[,}]" bench.json
done

# This encoder gives each token's id as a one-hot vector.
mkdir -p encoder/onnx notes
cp "$data/encoder.onnx" encoder/onnx/model.onnx
echo '{"model": {"vocab": {"?": 0, "cat": 1, "dog": 2, "sea": 3}, "unk_token": "?"}, "pre_tokenizer": {"type": "Whitespace"}}' >encoder/tokenizer.json
echo '{"model_max_length": 4}' >encoder/tokenizer_config.json
prints "run --text takes several, with the model's tokenizer" "f32 [2, 3, 4]" tenon run encoder/onnx/model.onnx --text 'cat dog sea' dog
prints "their ids reach the model" "[0., 0., 0., 1.]" tenon run encoder/onnx/model.onnx --text sea
prints "--pair adds second texts" "f32 [1, 2, 4]" tenon run encoder/onnx/model.onnx --text cat --pair dog
exits "too long a text is refused" 1 "at most 4" tenon run encoder/onnx/model.onnx --text 'a b c d e'
prints "unless --max-length cuts it" "f32 [1, 2, 4]" tenon run "$data/encoder.onnx" --tokenizer encoder --text 'a b c d e' --max-length 2

printf 'cat cat\n\nsea\n' >notes/a.txt
printf 'dog\r\n\r\ndog sea cat\r\n' >notes/b.txt
printf '\x89PNG' >notes/c.png
prints "the search example ranks paragraphs by cosine" $'1.000  notes/a.txt:3  sea\n0.577  notes/b.txt:3  dog sea cat' \
    "$BUILD_DIR/examples/search" encoder/onnx/model.onnx notes sea
check "the chat example answers" test -n "$("$BUILD_DIR/examples/chat" "$model" <<<Hello 2>/dev/null)"
for example in chat search; do
    check "$example.c is under 100 lines" test "$(wc -l <"$SOURCE_DIR/examples/$example.c")" -lt 100
done
done_testing
