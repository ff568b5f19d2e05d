package cutdeck.bench;

import java.util.HashMap;
import java.util.Map;

/** One line from the runner: a verb, then KEY=VALUE settings, separated by tabs. */
public record Request(String verb, Map<String, String> settings) {
    static Request parse(String line) {
        String[] words = line.split("\t");
        Map<String, String> settings = new HashMap<>();
        for (int i = 1; i < words.length; i++) {
            String[] pair = words[i].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return new Request(words[0], settings);
    }

    public String text(String key) {
        return settings.get(key);
    }

    public int number(String key) {
        return Integer.parseInt(text(key));
    }

    /** The settings that are meant for the system under test. */
    public Map<String, String> options() {
        Map<String, String> options = new HashMap<>(settings);
        options.keySet().removeIf(key -> !key.startsWith("spark."));
        return options;
    }
}
