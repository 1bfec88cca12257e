import com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler;
import java.util.List;
import java.util.Map;
import javax.security.auth.callback.Callback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback;

/** Prints the token that Google's own login handler makes from GOOGLE_APPLICATION_CREDENTIALS. */
public class GoogleToken {
  public static void main(String[] arguments) throws Exception {
    var handler = new GcpLoginCallbackHandler();
    handler.configure(Map.of(), "OAUTHBEARER", List.of());
    var callback = new OAuthBearerTokenCallback();
    handler.handle(new Callback[] {callback});
    System.out.print(callback.token().value());
  }
}
