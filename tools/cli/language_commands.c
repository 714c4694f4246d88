/* The help of tenon generate and tenon tokenize, which is there with or without libtenon-text. */
#include "tools/cli/language.h"
#include "tools/cli/model.h"

static const cli_flag generate_flags[] = {
    {"--raw", NULL, "continue the prompt as it is, with no chat template", NULL},
    {"--chat", NULL, "chat, a line at a time, even if the input is no terminal", NULL},
    {"--system", "TEXT", "the system's message", NULL},
    {"--template", "FILE", "a chat template, in place of the model's", NULL},
    {"--variables", "JSON", "more for the template, such as {\"enable_thinking\": false}", NULL},
    {"--tokenizer", "PATH", "a tokenizer, in place of the model's", NULL},
    {"--context", "N", "the most tokens of prompt and reply (default: the model's)", NULL},
    {"--max-tokens", "N", "the most new tokens (default: until the model or the context ends)",
     NULL},
    {"--stop", "TEXT", "end before this text; may repeat", NULL},
    {"--temperature", "T", "0 always takes the likeliest token (default: 0.8)", NULL},
    {"--top-k", "K", "draw among the K likeliest; 0 for all (default: 40)", NULL},
    {"--top-p", "P", "and among the fewest that have so much probability (default: 0.95)", NULL},
    {"--min-p", "P", "and those at least P times as likely as the best (default: 0.05)", NULL},
    {"--repetition-penalty", "R", "above 1, makes the tokens so far less likely (default: 1)",
     NULL},
    {"--seed", "N", "makes the draws repeatable", NULL},
    {0}};

const cli_command generate_command = {
    .name = "generate",
    .synopsis = "MODEL [PROMPT] [--raw] [--max-tokens N] [--temperature T] [FLAG...]",
    .summary = "Generate text with a language model, or chat with it",
    .details =
        "MODEL is a GGUF file, a Hugging Face folder, or a decoder in ONNX with its "
        "tokenizer.json.\n"
        "The prompt is a user's message if the model has a chat template, and otherwise a text to\n"
        "continue. Only the new text goes to standard output.\n\n"
        "Without PROMPT it is read from standard input or, if that is a terminal, a chat begins.\n"
        "There Ctrl-C ends a reply, /clear forgets the conversation, and Ctrl-D leaves.\n\n"
        "Examples:\n"
        "  tenon generate smollm2.gguf\n"
        "  tenon generate smollm2/ 'Name three rivers.' --temperature 0\n"
        "  tenon generate gpt2/model.onnx 'Once upon a time' --max-tokens 50 --seed 1\n",
    .flags = {generate_flags, model_plan_flags},
    .least_words = 1,
    .most_words = 2,
    .run = language_generate};

static const cli_flag tokenize_flags[] = {
    {"--file", "FILE", "the text is this whole file, in UTF-8 (default: standard input)", NULL},
    {"--bare", NULL, "add no special tokens", NULL},
    {"--plain", NULL, "spell out special tokens that are in the text", NULL},
    {"--chat", NULL, "put the text in the chat template, as a user's message", NULL},
    {"--tokens", NULL, "a line for each token: its id, its bytes in the text, and its spelling",
     NULL},
    {"--decode", NULL, "the other way: from ids to text", NULL},
    {0}};

const cli_command tokenize_command = {
    .name = "tokenize",
    .synopsis = "PATH [TEXT] [--file FILE] [FLAG...]",
    .summary = "Turn text into a model's token ids, or back",
    .details =
        "PATH is a folder, a tokenizer.json or a GGUF file. The ids are separated by spaces,\n"
        "and are never padded or truncated.\n\n"
        "Examples:\n"
        "  tenon tokenize bert/ --file essay.txt\n"
        "  tenon tokenize smollm2.gguf 'Hello, world' --tokens\n"
        "  tenon tokenize smollm2.gguf --decode '19556 28 905'\n",
    .flags = {tokenize_flags},
    .least_words = 1,
    .most_words = 2,
    .run = language_tokenize};
