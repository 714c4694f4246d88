/* tenon devices: what is installed, what works, and why the rest does not. */
#include "tools/cli/cli.h"

static void print_line(const char *lead, const char *text) {
    fputs(lead, stdout);
    cli_write_plain(stdout, text);
    putchar('\n');
}

static void list_devices(void) {
    puts("\nDevices:");
    const tn_device_info *device;
    for (int i = 0; (device = tn_device_at(i)); i++) {
        printf("  %-12s ", device->name);
        if (device->memory_bytes) printf("%.1f GiB, ", (double)device->memory_bytes / (1 << 30));
        print_line("", device->description);
    }
}

static void list_backends(void) {
    puts("\nBackends:");
    const tn_backend_info *backend;
    for (int i = 0; (backend = tn_backend_at(i)); i++) {
        printf("  %-12s on %s, priority %d", backend->name, backend->device_kind,
               backend->priority);
        if (backend->precision_bits != 24)
            printf(", f32 with %d significand bits", backend->precision_bits);
        if (backend->table->storage_dtype || backend->table->accumulator_dtype)
            printf(", f32 only under --precision fast");
        print_line(backend->problem ? ": did not start: " : ": ",
                   backend->problem ? backend->problem : backend->description);
        if (backend->warning) print_line("               warning: ", backend->warning);
    }
}

static void list_formats(void) {
    puts("\nFormats:");
    const tn_format_info *format;
    for (int i = 0; (format = tn_format_at(i)); i++) {
        printf("  %-12s %-12s", format->name,
               format->loads_graphs    ? "models"
               : format->saves_graphs  ? "write models"
               : format->saves_tensors ? "read, write"
                                       : "read");
        print_line(" ", format->extensions);
    }
}

static void list_plugins(void) {
    puts("\nPlugins:");
    const tn_plugin_info *plugin;
    for (int i = 0; (plugin = tn_plugin_at(i)); i++) {
        fputs("  ", stdout);
        if (!plugin->problem) printf("%-12s %-8s ", plugin->name, plugin->version);
        cli_write_plain(stdout, plugin->path);
        print_line(plugin->problem ? ": did not load: " : "",
                   plugin->problem ? plugin->problem : "");
    }
}

/* The lists come even when the settings are wrong, since they are what explains that. */
static int devices(tn_scope *s, cli_arguments *arguments) {
    cli_apply_settings(s, arguments);
    if (arguments->misused) return EXIT_USAGE;
    const char *device = tn_scope_device(s);
    printf("tenon %s, %d CPU threads, default device %s\n", tn_version_string(),
           tn_scope_threads(s), device ? device : "none");
    list_devices();
    list_backends();
    list_formats();
    list_plugins();
    return EXIT_DONE;
}

const cli_command devices_command = {
    .name = "devices",
    .synopsis = "[FLAG...]",
    .summary = "List devices, backends, formats and plugins, and why one did not load",
    .applies_settings = true,
    .run = devices};
