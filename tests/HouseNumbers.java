// Prints the house of each line of input, for each house count given, as a JVM service would compute it.
void main(String[] counts) throws IOException {
    for (String text : new InputStreamReader(System.in, StandardCharsets.UTF_8).readAllLines()) {
        for (String count : counts) {
            IO.println(Math.abs((long) text.hashCode()) % Integer.parseInt(count));
        }
    }
}
