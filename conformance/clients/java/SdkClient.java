import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import software.amazon.awssdk.services.s3.S3AsyncClient;
import software.amazon.awssdk.services.s3.S3Client;
import software.amazon.awssdk.services.s3.model.DeletedObject;
import software.amazon.awssdk.services.s3.model.ObjectIdentifier;
import software.amazon.awssdk.services.s3.presigner.S3Presigner;

/** Runs S3 commands through the AWS SDK for Java. ../driver.py describes the protocol. */
public class SdkClient {
  private static final int PAGE_SIZE = 2;
  private static final Duration URL_LIFETIME = Duration.ofMinutes(15);

  private final URI endpoint = URI.create(System.getenv("AWS_ENDPOINT_URL"));
  private final S3Client s3 = S3Client.builder().endpointOverride(endpoint).build();
  private final S3Presigner presigner = S3Presigner.builder().endpointOverride(endpoint).build();

  public static void main(String[] unused) throws IOException {
    var client = new SdkClient();
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      var words = List.of(line.split("\t", -1));
      var reply = new ArrayList<>(List.of("ok"));
      try {
        reply.addAll(client.run(words.get(0), words.get(1), words.subList(2, words.size())));
        System.out.println(String.join("\t", reply));
      } catch (IOException | RuntimeException error) {
        System.out.println("error\t" + error.toString().replace('\n', ' '));
      }
    }
  }

  private List<String> run(String command, String bucket, List<String> args) throws IOException {
    var key = args.get(0);
    switch (command) {
      case "put" -> s3.putObject(r -> r.bucket(bucket).key(key), Path.of(args.get(1)));
      case "upload" -> upload(bucket, key, Path.of(args.get(1)));
      case "get" -> get(bucket, key, Path.of(args.get(1)), args.size() > 2 ? args.get(2) : null);
      case "copy" -> s3.copyObject(
          r -> r.sourceBucket(bucket).sourceKey(key).destinationBucket(bucket).destinationKey(args.get(1)));
      case "delete" -> s3.deleteObject(r -> r.bucket(bucket).key(key));
      case "list" -> {
        return list(bucket, key, args.size() > 1 ? args.get(1) : null);
      }
      case "delete-many" -> {
        return deleteMany(bucket, args);
      }
      case "presign-get" -> {
        var request = presigner.presignGetObject(
            p -> p.signatureDuration(URL_LIFETIME).getObjectRequest(r -> r.bucket(bucket).key(key)));
        return List.of(request.url().toString());
      }
      case "presign-put" -> {
        var request = presigner.presignPutObject(
            p -> p.signatureDuration(URL_LIFETIME).putObjectRequest(r -> r.bucket(bucket).key(key)));
        return List.of(request.url().toString());
      }
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }

  /** Only the asynchronous client splits a file into parts by itself. */
  private void upload(String bucket, String key, Path file) {
    try (var multipart = S3AsyncClient.builder().endpointOverride(endpoint).multipartEnabled(true).build()) {
      multipart.putObject(r -> r.bucket(bucket).key(key), file).join();
    }
  }

  private void get(String bucket, String key, Path file, String range) throws IOException {
    try (var body = s3.getObject(r -> r.bucket(bucket).key(key).range(range))) {
      Files.copy(body, file, StandardCopyOption.REPLACE_EXISTING);
    }
  }

  private List<String> list(String bucket, String prefix, String delimiter) {
    var names = new ArrayList<String>();
    var pages = s3.listObjectsV2Paginator(
        r -> r.bucket(bucket).prefix(prefix).delimiter(delimiter).maxKeys(PAGE_SIZE));
    for (var page : pages) {
      page.contents().forEach(object -> names.add(object.key()));
      page.commonPrefixes().forEach(folder -> names.add(folder.prefix()));
    }
    return names;
  }

  private List<String> deleteMany(String bucket, List<String> keys) {
    var objects = keys.stream().map(key -> ObjectIdentifier.builder().key(key).build()).toList();
    var result = s3.deleteObjects(r -> r.bucket(bucket).delete(d -> d.objects(objects)));
    return result.deleted().stream().map(DeletedObject::key).toList();
  }
}
