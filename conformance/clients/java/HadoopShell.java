import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.HexFormat;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;

/**
 * Runs `hadoop fs` commands in one JVM, and `read PATH OFFSET LENGTH`, which the shell lacks.
 * ../driver.py describes the protocol; each line of a command's output is a field of the reply.
 */
public class HadoopShell {
  public static void main(String[] unused) throws Exception {
    var conf = new Configuration();
    conf.set("fs.s3a.endpoint", System.getenv("AWS_ENDPOINT_URL"));
    conf.set("fs.s3a.endpoint.region", System.getenv("AWS_REGION"));
    conf.set("fs.s3a.access.key", System.getenv("AWS_ACCESS_KEY_ID"));
    conf.set("fs.s3a.secret.key", System.getenv("AWS_SECRET_ACCESS_KEY"));

    var replies = System.out;
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      var words = line.split("\t");
      var output = new ByteArrayOutputStream();
      var errors = new ByteArrayOutputStream();
      System.setOut(new PrintStream(output, true));
      System.setErr(new PrintStream(errors, true));
      boolean succeeded = run(conf, words);
      var reply = succeeded ? "ok\n" + output : "error\n" + errors;
      replies.println(reply.strip().replace('\n', '\t'));
    }
    System.exit(0);
  }

  private static boolean run(Configuration conf, String[] words) {
    try {
      if (!words[0].equals("read")) {
        return new FsShell(conf).run(words) == 0;
      }
      var path = new Path(words[1]);
      var bytes = new byte[Integer.parseInt(words[3])];
      try (var file = path.getFileSystem(conf).open(path)) {
        file.readFully(Long.parseLong(words[2]), bytes);
      }
      System.out.println(HexFormat.of().formatHex(bytes));
      return true;
    } catch (Exception | LinkageError error) {
      error.printStackTrace();
      return false;
    }
  }
}
